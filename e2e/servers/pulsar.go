package servers

import (
	"archive/zip"
	"context"
	"embed"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/template"
	"time"
)

//go:embed pulsar/*.conf pulsar/*.yml pulsar/*.properties
var pulsarFiles embed.FS

// Jars are the folders of Pulsar's class paths.
type Jars struct{ Broker, Tools, Instance, Localrun string }

// FetchPulsar gets Pulsar from Maven, unless the cache has it.
func FetchPulsar() (jars Jars, err error) {
	for pom, dir := range map[string]*string{"broker": &jars.Broker, "tools": &jars.Tools, "instance": &jars.Instance, "localrun": &jars.Localrun} {
		if *dir, err = SetUp("jars", "e2e/servers/pulsar/"+pom+".xml"); err != nil {
			return jars, err
		}
	}
	return jars, nil
}

// FetchRelease gets the broker of PulsarOptions.Release, and returns its jars' folder and a java that can run them.
func FetchRelease(release string) (jars, java string, err error) {
	if release == "" {
		jars, err = SetUp("jars", "e2e/servers/pulsar/broker.xml")
		return jars, "java", err
	}
	jars, err = SetUp("jars", "e2e/servers/pulsar/releases/"+release+".xml")
	if err != nil || !strings.HasPrefix(release, "5.") {
		return jars, "java", err
	}
	prefix, err := SetUp("conda", "e2e/servers/pulsar/releases/java.txt")
	return jars, prefix + "/lib/jvm/bin/java", err
}

// PulsarOptions say what kind of cluster to start.
type PulsarOptions struct {
	// Dir holds its data, its configuration and its logs.
	Dir string
	// Release names one of those in pulsar/releases, in place of the one in pulsar/broker.xml.
	Release string
	// Threads chooses the thread runtime, which opens no port, over the process runtime.
	Threads bool
	// Security is nil on a cluster that lets anyone in.
	*Security
	// Proxied has the broker advertise a proxy, so the worker and its instances connect through that.
	Proxied bool
	// Settings are more lines for standalone.conf.
	Settings []string
}

// Pulsar is a standalone broker with its functions worker.
type Pulsar struct {
	*Process
	Jars
	PulsarOptions

	BrokerPort, WebPort, bookiePort int
	BrokerURL, WebURL, Loopback     string
	// Proxy is nil unless it is Proxied.
	Proxy *Proxy
	// brokerJava is the program that runs the broker. Tools and instances run on the one in PATH.
	brokerJava string
}

// StartPulsar starts a new cluster in dir, and returns when it is ready.
func StartPulsar(ctx context.Context, dir string, threads bool) (*Pulsar, error) {
	return StartPulsarWith(ctx, PulsarOptions{Dir: dir, Threads: threads})
}

// StartPulsarWith is StartPulsar with every choice.
func StartPulsarWith(ctx context.Context, o PulsarOptions) (*Pulsar, error) {
	jars, err := FetchPulsar()
	if err != nil {
		return nil, err
	}
	ports, err := FreePorts(3)
	if err != nil {
		return nil, err
	}
	p := &Pulsar{
		Jars: jars, PulsarOptions: o, BrokerPort: ports[0], WebPort: ports[1], bookiePort: ports[2], Loopback: "lo",
		BrokerURL: fmt.Sprintf("pulsar://127.0.0.1:%d", ports[0]), WebURL: fmt.Sprintf("http://127.0.0.1:%d", ports[1]),
	}
	p.Broker, p.brokerJava, err = FetchRelease(o.Release)
	if err != nil {
		return nil, err
	}
	if runtime.GOOS == "darwin" {
		p.Loopback = "lo0"
	}
	if o.Proxied {
		if p.Proxy, err = NewProxy(p.BrokerPort); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(os.MkdirAll(filepath.Join(p.Dir, "bin"), 0o777), p.writeConfig(), p.writeInstanceJar(), p.writeScripts()); err != nil {
		return nil, err
	}
	return p, p.start(ctx)
}

func (p *Pulsar) writeConfig() error {
	files, err := template.ParseFS(pulsarFiles, "pulsar/*")
	if err != nil {
		return err
	}
	for _, t := range files.Templates() {
		f, err := os.Create(filepath.Join(p.Dir, t.Name()))
		if err != nil {
			return err
		}
		if err := errors.Join(t.Execute(f, p), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// instanceJars are what a release's java-instance.jar holds, and so all that a sink can see.
var instanceJars = []string{
	"pulsar-io-core", "pulsar-functions-api", "pulsar-client-api", "pulsar-client-admin-api", "opentelemetry-api", "opentelemetry-context",
	"opentelemetry-common", "avro", "jackson-core", "jackson-databind", "jackson-annotations", "protobuf-java", "gson",
}

// writeInstanceJar makes a jar that is only a class path.
func (p *Pulsar) writeInstanceJar() error {
	var patterns []string
	for _, name := range instanceJars {
		patterns = append(patterns, filepath.Join(p.Broker, name+"-[0-9]*.jar"))
	}
	line := "Class-Path:"
	for _, pattern := range append(patterns, filepath.Join(p.Instance, "pulsar-functions-runtime-all-*.jar")) {
		matches, _ := filepath.Glob(pattern)
		if len(matches) == 0 && strings.HasPrefix(filepath.Base(pattern), "opentelemetry-") {
			continue // older releases have fewer of these
		}
		if len(matches) == 0 {
			return fmt.Errorf("no jar matches %s", pattern)
		}
		line += " " + (&url.URL{Scheme: "file", Path: matches[0]}).String()
	}
	var folded []string // a manifest's lines hold 72 bytes
	for part := range slices.Chunk([]byte(line), 70) {
		folded = append(folded, string(part))
	}
	f, err := os.Create(filepath.Join(p.Dir, "java-instance.jar"))
	if err != nil {
		return err
	}
	jar := zip.NewWriter(f)
	manifest, err := jar.Create("META-INF/MANIFEST.MF")
	if err == nil {
		_, err = fmt.Fprintf(manifest, "Manifest-Version: 1.0\n%s\n", strings.Join(folded, "\n "))
	}
	return errors.Join(err, jar.Close(), f.Close())
}

func (p *Pulsar) java(options ...string) []string {
	command := []string{"java", "-Djava.net.preferIPv4Stack=true", "-Dio.netty.tryReflectionSetAccessible=true", "-Dlog4j.configurationFile=" + filepath.Join(p.Dir, "log4j2.properties")}
	for _, opened := range []string{
		"java.base/java.io", "java.base/java.lang", "java.base/java.nio", "java.base/java.util.zip", "java.base/sun.net", "java.base/jdk.internal.misc",
		"java.base/jdk.internal.platform", "java.management/sun.management", "jdk.management/com.sun.management.internal",
	} {
		command = append(command, "--add-opens="+opened+"=ALL-UNNAMED")
	}
	return append(command, options...)
}

// writeScripts gives Dir the bin folder of a Pulsar distribution, as far as pulsar-admin needs it.
func (p *Pulsar) writeScripts() error {
	tool := func(class string) []string {
		return p.java("-XX:TieredStopAtLevel=1", "-Dslf4j.internal.verbosity=ERROR", "-cp", p.Tools+"/*", class, filepath.Join(p.Dir, "client.conf"))
	}
	for name, command := range map[string][]string{
		"pulsar-admin":         tool("org.apache.pulsar.admin.cli.PulsarAdminTool"),
		"pulsar-client":        tool("org.apache.pulsar.client.cli.PulsarClientTool"),
		"function-localrunner": p.java("-Djava.io.tmpdir="+p.Dir, "-cp", p.Localrun+"/*", "org.apache.pulsar.functions.LocalRunner"),
	} {
		script := fmt.Sprintf("#!/bin/sh\nexport PULSAR_HOME=%s\nexec %s \"$@\"\n", Quote(p.Dir), Quote(command...))
		if err := os.WriteFile(filepath.Join(p.Dir, "bin", name), []byte(script), 0o777); err != nil {
			return err
		}
	}
	return nil
}

// Quote writes words as a shell reads them.
func Quote(words ...string) string {
	var quoted []string
	for _, w := range words {
		if strings.ContainsAny(w, " '\"*$&;()<>|\\") {
			w = "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
		}
		quoted = append(quoted, w)
	}
	return strings.Join(quoted, " ")
}

// LogFile holds what the broker and the worker print. Instances in the process runtime log under Dir/logs.
func (p *Pulsar) LogFile() string { return filepath.Join(p.Dir, "pulsar.log") }

func (p *Pulsar) start(ctx context.Context) error {
	command := p.java("-Xmx1500m", "-XX:MaxDirectMemorySize=2g", "-Djava.io.tmpdir="+p.Dir, "-Dpulsar.functions.instance.classpath="+p.Broker+"/*",
		"-cp", p.Broker+"/*", "org.apache.pulsar.PulsarStandaloneStarter", "--config", "standalone.conf", "-fwc", "functions_worker.yml", "-nss",
		"--metadata-dir", "data/meta", "--bookkeeper-dir", "data/bookies", "--bookkeeper-port", fmt.Sprint(p.bookiePort))
	log, err := os.Create(p.LogFile())
	if err != nil {
		return err
	}
	defer log.Close()
	c := exec.Command(p.brokerJava, command[1:]...)
	c.Dir, c.Stdout, c.Stderr = p.Dir, log, log
	if p.Process, err = Start(c); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	go func() {
		<-p.Done
		cancel()
	}()
	if err := Until(ctx, func() error { return p.ready(ctx) }); err != nil {
		p.Kill()
		return fmt.Errorf("the broker did not start; see %s: %w", p.LogFile(), err)
	}
	return nil
}

func (p *Pulsar) ready(ctx context.Context) error {
	return errors.Join(p.Call(ctx, http.MethodGet, "v2/namespaces/public/default", nil, nil), p.Call(ctx, http.MethodGet, "v2/worker/cluster/leader/ready", nil, nil))
}

// StartIsolated fetches all that tests need, moves the program to a network
// namespace, and starts a cluster with the process runtime in dir, which it empties.
// Call it first thing, since the program starts again in the namespace.
func StartIsolated(ctx context.Context, dir string) (*Pulsar, error) {
	if err := PrepareIsolated(dir); err != nil {
		return nil, err
	}
	return StartPulsar(ctx, dir, false)
}

// PrepareIsolated does all that StartIsolated does before it starts Pulsar.
func PrepareIsolated(dir string) error {
	_, err1 := FetchPulsar()
	_, err2 := FetchPyIceberg()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	return errors.Join(Isolate(), os.RemoveAll(dir))
}
