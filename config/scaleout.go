package config

import "fmt"

// InKafka reports whether the source's log is, so that any number of daemons can share it.
func (s *Source) InKafka() bool { return s.Log.URL != "" }

// checkLogs refuses what daemons on several hosts could not get right.
func (b *builder) checkLogs(config *Config, hasJobs bool) {
	sources := make(map[string]string)
	for i := range config.Sources {
		source, at := &config.Sources[i], fmt.Sprintf("sources[%d].log", i)
		if source.Log.Engine() != Kafka {
			continue
		}
		if other, taken := sources[source.Log.Identity()]; taken {
			b.report(at, "source %s has that topic already: each needs its own", other)
		}
		if sources[source.Log.Identity()] = source.Name; hasJobs {
			b.report(at, "every daemon that shares this log would run the scheduled jobs: move those to a config of their own")
		}
	}
}
