package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pulsar-iceberg/internal/catalog"
)

// Worker is what Pulsar's worker gives an instance beside its config: secrets, and its own way to the broker.
type Worker struct {
	Secrets map[string]string `json:"secrets"`

	BrokerServiceURL string `json:"serviceUrl"`
	WebServiceURL    string `json:"webServiceUrl"`
	AuthPlugin       string `json:"authPluginClassName"`
	AuthParams       string `json:"authParams"`
	TrustCertsFile   string `json:"tlsTrustCertsFilePath"`
	AllowInsecure    bool   `json:"tlsAllowInsecureConnection"`
	VerifyHostname   bool   `json:"tlsHostnameVerificationEnable"`

	// HasJava is true under `sinks create`, where the worker's plugin can sign in for the engine.
	HasJava bool `json:"-"`
}

// Parse reads a sink's file as a worker hands it over, in JSON. The worker fills in what configs.pulsar leaves out. Its error is an *Error.
func (w Worker) Parse(source string, text []byte) (*File, error) {
	var file map[string]any
	in := json.NewDecoder(bytes.NewReader(text))
	in.UseNumber()
	_ = in.Decode(&file) // the parser says what is wrong with it
	configs, _ := file["configs"].(map[string]any)
	own, isMap := configs["pulsar"].(map[string]any)
	if configs == nil || !isMap && configs["pulsar"] != nil {
		return Parse(source, text, InWorker, w.Secrets)
	}
	// One file serves the commands on an operator's machine too, so a sink takes the file's way to the broker only if it is told to.
	consumer := strings.ToLower(fmt.Sprint(configs["consumer"]))
	if w.HasJava && consumer != "direct" {
		own = w.besideRuntime(own)
	}
	borrows := own["authPlugin"] == nil && own["authParams"] == nil
	byJava := borrows && w.HasJava && (consumer == "runtime" || w.AuthPlugin == "" || !w.hasKnownCredential())
	if byJava || !borrows {
		w.AuthPlugin, w.AuthParams = "", ""
	}
	configs["pulsar"] = w.fillIn(own)
	text, _ = json.Marshal(file) // what was JSON always marshals
	f, err := Parse(source, text, InWorker, w.Secrets)
	if err == nil && byJava {
		f.Configs.Pulsar.Credential.Method = ByWorker
	}
	if wrong, is := errors.AsType[*Error](err); is && borrows {
		w.explainCredential(wrong.Problems)
	}
	return f, err
}

// hasKnownCredential reports whether the engine can sign in as the worker does, without Java.
func (w Worker) hasKnownCredential() bool {
	var r report
	p := Pulsar{AuthPlugin: w.AuthPlugin, AuthParams: AuthParams(w.AuthParams)}
	p.completeCredential(&r)
	return r.problems == nil
}

func (w Worker) explainCredential(problems []Problem) {
	for i, p := range problems {
		if strings.HasPrefix(p.Key, pulsarKey+"auth") {
			problems[i].Message = "is needed, since the engine cannot sign in as the worker does, with " + w.AuthPlugin + ": set authPlugin and authParams"
		}
	}
}

// besideRuntime returns those of a file's own settings that say nothing against the worker's connection.
func (w Worker) besideRuntime(own map[string]any) map[string]any {
	kept := maps.Clone(own)
	for _, key := range []string{
		"brokerServiceUrl", "listenerName", "authPlugin", "authParams",
		"tlsAllowInsecureConnection", "tlsEnableHostnameVerification", "tlsCertificateFilePath", "tlsKeyFilePath",
	} {
		delete(kept, key)
	}
	if w.TrustCertsFile != "" {
		delete(kept, "tlsTrustCertsFilePath")
	}
	return kept
}

func (w Worker) fillIn(own map[string]any) map[string]any {
	all := map[string]any{}
	give := func(key, value string) {
		if value != "" {
			all[key] = strings.ReplaceAll(value, "${", "$${")
		}
	}
	give("webServiceUrl", w.WebServiceURL)
	give("tlsTrustCertsFilePath", w.TrustCertsFile)
	if w.AuthPlugin != "" {
		give("authPlugin", w.AuthPlugin)
		give("authParams", w.AuthParams)
	}
	// The worker's trust in its own broker says nothing of another.
	if own["brokerServiceUrl"] == nil {
		give("brokerServiceUrl", w.BrokerServiceURL)
		all["tlsAllowInsecureConnection"], all["tlsEnableHostnameVerification"] = w.AllowInsecure, w.VerifyHostname
	}
	for key, value := range own {
		if value != nil {
			all[key] = value
		}
	}
	return all
}

// refuseUnsafe reports each of Pulsar's settings that could lose rows, or that asks for what the sink does not do.
func (f *File) refuseUnsafe(r *report) {
	if f.CleanupSubscription && f.Lakehouse == nil {
		r.add("cleanupSubscription", "must be false, or deleting the sink drops its backlog: add --cleanup-subscription=false, or set cleanupSubscription: false")
	}
	if f.TimeoutMs > 0 {
		r.add("timeoutMs", "would have no effect, since messages wait unacked for their commit: remove it, or --timeout-ms")
	}
	if f.MaxMessageRetries > 0 {
		r.add("maxMessageRetries", "would have no effect, since bad messages go to the rejects table: remove it, or --max-redeliver-count")
	}
	if f.TransformFunction != "" {
		r.add("transformFunction", "would have no effect, since the sink reads each message as it was published: remove it, or --transform-function")
	}
	for _, name := range slices.Sorted(maps.Keys(f.InputSpecs)) {
		spec, at := f.InputSpecs[name], "inputSpecs."+name
		if spec.PayloadProcessor.ClassName != "" {
			r.add(at+".messagePayloadProcessorConfig", "would have no effect, since the sink reads each entry as it is stored: remove it")
		}
		for _, key := range []string{"subscriptionName", "subscriptionType", "subscriptionMode", "ackTimeoutMillis"} {
			if _, set := spec.ConsumerProperties[key]; set {
				r.add(at+".consumerProperties."+key, "would have no effect, since the sink keeps its own subscription and acks: remove it")
			}
		}
	}
}

// WorkerProblems returns what a worker would refuse in a file that was read for another use.
func (f *File) WorkerProblems() []Problem {
	r := report{lines: f.lines}
	f.refuseUnsafe(&r)
	if f.lines["configs.catalog.uri"] == 0 && f.Configs.Catalog.Type == "sql" {
		completeCatalog(&r, &catalog.Options{Type: "sql"}, InWorker)
	}
	return r.problems
}
