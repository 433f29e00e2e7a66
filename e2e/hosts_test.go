package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

// logTopic is the name that the tests give a log in Kafka.
const logTopic = "shop-log"

// fleet is a pipeline whose log is in Kafka. Each of its processes has a state directory of its own, which starts empty.
type fleet struct {
	*pipeline
	broker  *broker
	options []kfake.Opt
	// hosts are the daemons that have not been killed.
	hosts []*rig.Process
}

func newFleet(p *pipeline, options ...kfake.Opt) *fleet {
	p.t.Helper()
	port, err := testdb.FreePort()
	check(p.t, err)
	f := &fleet{pipeline: p, options: append(options, kfake.NumBrokers(1), kfake.Ports(port))}
	f.broker = newBroker(p.t, f.options...)
	p.Sources[0].More = maps.Collect(maps.All(p.Sources[0].More))
	p.Sources[0].More["log"] = "kafka://" + f.broker.address + "/" + logTopic
	return f
}

// newSecuredFleet reaches its broker with TLS and SASL.
func newSecuredFleet(p *pipeline, options ...kfake.Opt) *fleet {
	p.t.Helper()
	secure, authority := certify(p.t)
	f := newFleet(p, append(options, secure, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "cdc", "open-sesame"))...)
	f.Sources[0].More["log"] = "kafka://cdc:open-sesame@" + f.broker.address + "/" + logTopic + "?sasl=scram-sha-256&tls_ca=" + authority
	return f
}

// createTopic is an administrator's doing.
func (f *fleet) createTopic(name string, partitions int32, settings map[string]string) {
	f.t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for name, value := range settings {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	f.broker.administer(f.t, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}})
}

// onNewHost has the processes from now on start where none has run. A process reads its config some time after it starts.
func (f *fleet) onNewHost() *pipeline {
	dir, err := os.MkdirTemp(f.t.TempDir(), "host")
	check(f.t, err)
	f.Dir, f.StateDir = dir, dir+"/state"
	return f.pipeline
}

func (f *fleet) startHost(only ...string) *rig.Process {
	f.t.Helper()
	args := []string{"run"}
	if len(only) > 0 {
		args = append(args, "--only", strings.Join(only, ","))
	}
	host := f.onNewHost().spawn(args...)
	f.hosts = append(f.hosts, host)
	f.onNewHost()
	return host
}

func (f *fleet) killHost(host *rig.Process) {
	f.t.Helper()
	f.requireHosts()
	host.Kill()
	f.hosts = slices.DeleteFunc(f.hosts, func(other *rig.Process) bool { return other == host })
}

func (f *fleet) stopHosts() {
	f.t.Helper()
	for _, f.daemon = range f.hosts {
		f.stop()
	}
	f.hosts = nil
}

func (f *fleet) requireHosts() {
	f.t.Helper()
	for _, host := range f.hosts {
		if !host.Running() {
			f.t.Fatalf("%s ended by itself:\n%s", host, host.Output())
		}
	}
}

// awaitLine waits until a process has printed the words that many times.
func (f *fleet) awaitLine(process *rig.Process, words string, times int) {
	f.t.Helper()
	f.eventually(func() error {
		if f.requireHosts(); strings.Count(process.Output(), words) < times {
			return fmt.Errorf("%s has not said %q %d times", process, words, times)
		}
		return nil
	})
}

// awaitStreaming waits until status, on a host that runs nothing, shows who runs the source and each subscriber.
func (f *fleet) awaitStreaming() {
	f.t.Helper()
	f.eventually(func() error {
		var status struct {
			Sources, Subscribers []struct{ State, Holder string }
		}
		process, err := f.Run("status", "--json")
		if err = errors.Join(err, json.Unmarshal([]byte(process.Stdout()), &status)); len(status.Subscribers) != len(f.Subscribers) {
			return fmt.Errorf("status lacks a subscriber: %w", err)
		}
		for _, unit := range append(status.Sources, status.Subscribers...) {
			if unit.State != "streaming" || !strings.HasPrefix(unit.Holder, "process ") {
				return errors.New(process.Stdout())
			}
		}
		return err
	})
}

func (f *fleet) restartBroker(meanwhile func()) {
	f.t.Helper()
	f.broker.Close()
	meanwhile()
	var err error
	f.broker.Cluster, err = kfake.NewCluster(f.options...)
	check(f.t, err)
}
