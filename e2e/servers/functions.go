package servers

import "strings"

// Functions lists the instances of a Go function in the process runtime. They have no JVM.
func (p *Pulsar) Functions(name string) ([]Instance, error) {
	all, err := p.Descendants()
	var instances []Instance
	for _, d := range all {
		if strings.Contains(d.Command, " -instance-conf ") && strings.Contains(d.Command, `"name":"`+name+`"`) {
			instances = append(instances, Instance{Engine: d.PID, ID: idIn(d.Command)})
		}
	}
	return instances, err
}
