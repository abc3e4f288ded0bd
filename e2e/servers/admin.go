package servers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// AdminCommand returns a call of the real pulsar-admin.
func (p *Pulsar) AdminCommand(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, filepath.Join(p.Dir, "bin", "pulsar-admin"), args...)
}

// Admin runs the real pulsar-admin. That takes seconds, so use Call where it is not the subject.
func (p *Pulsar) Admin(ctx context.Context, args ...string) (string, error) {
	c := p.AdminCommand(ctx, args...)
	var stderr bytes.Buffer
	c.Stderr = &stderr
	out, err := c.Output()
	if err != nil {
		return "", fmt.Errorf("pulsar-admin %s: %w\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out), nil
}

// Call uses the admin API, at a path under /admin/. in and out are JSON, and may be nil.
func (p *Pulsar) Call(ctx context.Context, method, path string, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, p.WebURL+"/admin/"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if p.Security != nil {
		request.Header.Set("Authorization", "Bearer "+p.AdminToken)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil || response.StatusCode >= 300 {
		return errors.Join(err, fmt.Errorf("%s %s: %s %.500s", method, path, response.Status, body))
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(body, out)
}

// TopicPath is the admin path of a topic. A short name is in public/default.
func TopicPath(topic string) string {
	if rest, full := strings.CutPrefix(topic, "persistent://"); full {
		return "v2/persistent/" + rest
	}
	return "v2/persistent/public/default/" + topic
}

// CreateTopic makes a topic, which is not partitioned if partitions is 0.
func (p *Pulsar) CreateTopic(ctx context.Context, topic string, partitions int) error {
	if partitions == 0 {
		return p.Call(ctx, http.MethodPut, TopicPath(topic), nil, nil)
	}
	return p.Call(ctx, http.MethodPut, TopicPath(topic)+"/partitions", partitions, nil)
}

// Subscription is what the broker says of one, summed over a topic's partitions.
type Subscription struct {
	// MsgBacklog counts entries, which are producer batches.
	MsgBacklog int64
	Consumers  []struct{}
}

// Subscription fails unless every partition has one of that name, since a sum over some would hide a backlog.
func (p *Pulsar) Subscription(ctx context.Context, topic, name string) (Subscription, error) {
	type topicStats struct{ Subscriptions map[string]Subscription }
	var stats struct {
		topicStats
		Partitions map[string]topicStats
	}
	const precise = "?getPreciseBacklog=true&perPartition=true"
	if p.Call(ctx, http.MethodGet, TopicPath(topic)+"/partitioned-stats"+precise, nil, &stats) != nil {
		if err := p.Call(ctx, http.MethodGet, TopicPath(topic)+"/stats"+precise, nil, &stats); err != nil {
			return Subscription{}, err
		}
	}
	s, ok := stats.Subscriptions[name]
	for _, partition := range stats.Partitions {
		_, has := partition.Subscriptions[name]
		ok = ok && has
	}
	if !ok {
		return s, fmt.Errorf("%s has no subscription %s", topic, name)
	}
	return s, nil
}

// Drained waits until a subscription has no backlog.
func (p *Pulsar) Drained(ctx context.Context, topic, name string) error {
	return Until(ctx, func() error {
		s, err := p.Subscription(ctx, topic, name)
		if err == nil && s.MsgBacklog > 0 {
			return fmt.Errorf("%s has a backlog of %d entries on %s", name, s.MsgBacklog, topic)
		}
		return err
	})
}

// SinkStatus is what `sinks status` says of one instance.
type SinkStatus struct {
	Running                                          bool
	NumRestarts, NumReadFromPulsar, NumWrittenToSink int64
	LatestSystemExceptions, LatestSinkExceptions     []struct{ ExceptionString string }
}

// SinkStatus returns that of each instance. A sink's name is tenant/namespace/name.
func (p *Pulsar) SinkStatus(ctx context.Context, sink string) (all []SinkStatus, err error) {
	var status struct{ Instances []struct{ Status SinkStatus } }
	err = p.Call(ctx, http.MethodGet, "v3/sinks/"+sink+"/status", nil, &status)
	for _, instance := range status.Instances {
		all = append(all, instance.Status)
	}
	return all, err
}

// SinkShows returns an error unless a sink's status has some text.
func (p *Pulsar) SinkShows(ctx context.Context, sink, text string) error {
	status, err := p.SinkStatus(ctx, sink)
	if err == nil && !strings.Contains(fmt.Sprint(status), text) {
		return fmt.Errorf("the status does not say %q: %+v", text, status)
	}
	return err
}

// Engines lists those of all sinks, in either runtime.
func (p *Pulsar) Engines() ([]Descendant, error) {
	all, err := p.Descendants()
	return slices.DeleteFunc(all, func(d Descendant) bool { return !strings.HasSuffix(d.Command, " pipe") }), err
}

// Instance is the two processes of a sink's instance in the process runtime.
type Instance struct {
	JVM, Engine int
	// ID is the number that the worker has given it.
	ID int
}

var instanceID = regexp.MustCompile(`(?:--instance_id |"instanceID":)(\d+)`)

// idIn finds an instance's number in the command line of a JVM or of a Go function.
func idIn(command string) int {
	id, _ := strconv.Atoi(instanceID.FindStringSubmatch(command)[1]) // it is all digits
	return id
}

// Instances lists those of a sink whose engine is running.
func (p *Pulsar) Instances(sink string) ([]Instance, error) {
	all, err := p.Descendants()
	var instances []Instance
	for _, jvm := range all {
		if !strings.Contains(jvm.Command, "JavaInstanceMain") || !strings.Contains(jvm.Command, `"name":"`+sink+`"`) {
			continue
		}
		for _, engine := range all {
			if engine.Parent == jvm.PID && strings.HasSuffix(engine.Command, " pipe") {
				instances = append(instances, Instance{jvm.PID, engine.PID, idIn(jvm.Command)})
			}
		}
	}
	return instances, err
}
