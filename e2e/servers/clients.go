package servers

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// ProduceWithJava runs clients/Produce.java, on the client that the broker's jars hold. Its topics' names start with prefix.
func (p *Pulsar) ProduceWithJava(ctx context.Context, prefix string) error {
	return p.produce(ctx, p.javaClient("Produce"), prefix)
}

// SendKeyed sends each KEY=VALUE, or for a key alone a message with no value, which Go's client cannot send.
func (p *Pulsar) SendKeyed(ctx context.Context, topic string, batched bool, messages ...string) error {
	return p.produce(ctx, p.javaClient("SendKeyed"), append([]string{topic, strconv.FormatBool(batched)}, messages...)...)
}

// SendCompressed runs clients/SendCompressed.java.
func (p *Pulsar) SendCompressed(ctx context.Context, topic string) error {
	return p.produce(ctx, p.javaClient("SendCompressed"), topic)
}

// EncryptedEach is how many numbered messages SendEncrypted sends: a third each in batches, alone, and in chunks.
const EncryptedEach = 30

// SendEncrypted runs clients/SendEncrypted.java on a cluster with Security. It sends rounds of EncryptedEach messages,
// numbered from first, and then one with no value.
func (p *Pulsar) SendEncrypted(ctx context.Context, topic, keyName, publicKeyFile string, first int64, rounds int) error {
	return p.produce(ctx, p.javaClient("SendEncrypted"), p.AdminToken, topic, keyName, publicKeyFile, fmt.Sprint(first), fmt.Sprint(rounds))
}

func (p *Pulsar) javaClient(class string) []string {
	return p.java("-XX:TieredStopAtLevel=1", "-cp", p.Broker+"/*", Path("e2e/servers/clients/"+class+".java"))
}

// ProduceWithPython runs pyiceberg/produce.py. Its topics' names start with prefix.
func (p *Pulsar) ProduceWithPython(ctx context.Context, prefix string) error {
	venv, err := FetchPyIceberg()
	if err != nil {
		return err
	}
	return p.produce(ctx, []string{filepath.Join(venv, "bin", "python"), "-B", Path("e2e/servers/pyiceberg/produce.py")}, prefix)
}

func (p *Pulsar) produce(ctx context.Context, command []string, args ...string) error {
	if out, err := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], []string{p.BrokerURL}, args)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(command[len(command)-1]), err, out)
	}
	return nil
}
