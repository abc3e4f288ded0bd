package config

import "strings"

// Subscription returns the name that Pulsar's runtime would use.
func (f *File) Subscription() string {
	if f.SourceSubscriptionName != "" {
		return f.SourceSubscriptionName
	}
	return f.SubscriptionOf(f.Name)
}

// SubscriptionOf returns the subscription of a sink in the file's tenant and namespace.
func (f *File) SubscriptionOf(name string) string { return f.Tenant + "/" + f.Namespace + "/" + name }

// Rename gives an unnamed file one of its DefaultNames.
func (f *File) Rename(name string) {
	f.Name = name
	f.Configs.Pulsar.Subscription = f.Subscription()
}

// DefaultNames returns the name that an unnamed file would take from each of its entries, if that were the first.
func (f *File) DefaultNames() (names []string) {
	for _, t := range f.Configs.Tables {
		if !t.Skip {
			names = append(names, strings.NewReplacer("{", "", "}", "").Replace(t.Name))
		}
	}
	return names
}
