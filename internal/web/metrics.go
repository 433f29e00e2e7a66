package web

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"tailrace/internal/status"
)

// metric is a counter if its name ends in _total, and else a gauge.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func define(name, help string, labels ...string) metric {
	m := metric{prometheus.NewDesc("tailrace_"+name, help, labels, nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		m.kind = prometheus.CounterValue
	}
	return m
}

var (
	sourceState    = define("source_state", "1 for the state that the source is in.", "source", "state")
	sourceLag      = define("source_lag_seconds", "Time since the log was last known to have all of the source's changes.", "source")
	sourceLagBytes = define("source_lag_bytes", "WAL or binlog that capture has yet to read.", "source")
	sourceRetained = define("source_retained_bytes", "WAL that the source keeps for Tailrace.", "source")
	logSize        = define("log_bytes", "Size of the source's log on disk.", "source")
	logLimit       = define("log_limit_bytes", "Size at which the log is full.", "source")

	subscriberState = define("subscriber_state", "1 for the state that the subscriber is in.", "source", "subscriber", "state")
	lag             = define("lag_seconds", "Age of the oldest transaction that the target may lack.", "source", "subscriber")
	lagBytes        = define("lag_bytes", "Estimate of the log that is not applied.", "source", "subscriber")
	tableCount      = define("tables", "Number of tables in each state.", "source", "subscriber", "state")
	verifiedAt      = define("verify_timestamp_seconds", "When all tables were last verified.", "source", "subscriber")
	verifyDifferent = define("verify_different_tables", "Tables that differed from the source then.", "source", "subscriber")
	verifyUnchecked = define("verify_unchecked_tables", "Tables that could not be compared then.", "source", "subscriber")

	tableState    = define("table_state", "1 for the state of a table that is not live.", "source", "subscriber", "table", "state")
	rowsLoaded    = define("rows_loaded", "Rows copied by the table's last or current load.", "source", "subscriber", "table")
	rowsEstimated = define("rows_estimated", "Rows expected of a load that is under way.", "source", "subscriber", "table")
	changes       = define("changes_total", "Row changes applied.", "source", "subscriber", "table")
	rejects       = define("rejects_total", "Values that landed as NULL because the target cannot hold them.", "source", "subscriber", "table")
	reloads       = define("reloads_total", "Loads that replaced an earlier copy.", "source", "subscriber", "table")

	// Prometheus keeps the label job for itself.
	jobFailed   = define("job_failed", "1 if the job's last run failed or was killed, or the job cannot be read.", "name")
	jobDuration = define("job_duration_seconds", "How long the last run that ended took.", "name")
	jobSuccess  = define("job_success_timestamp_seconds", "When a recent run last succeeded.", "name")
	jobDue      = define("job_due_timestamp_seconds", "The first time of the schedule after the last run.", "name")

	flowStates  = []status.State{status.Starting, status.Streaming, status.Retrying, status.Paused, status.Standby, status.Stopped}
	tableStates = []status.State{status.Loading, status.Live, status.Stale, status.Paused, status.Stopped, status.Dropped}
)

func (s *Server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{s})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collector reads the board when it is scraped.
type collector struct{ *Server }

// Describe promises nothing, as metrics come and go with what they describe.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out, report := scrape(metrics), c.board.Report()
	for i := range report.Sources {
		out.source(&report.Sources[i])
	}
	for i := range report.Subscribers {
		out.subscriber(&report.Subscribers[i])
		out.tables(&report.Subscribers[i])
	}
	for _, job := range c.jobs.of(c.inForce(), c.began) {
		out.job(job)
	}
}

type scrape chan<- prometheus.Metric

func (out scrape) add(m metric, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
}

// label makes a name valid UTF-8, which Prometheus demands.
func label(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func unix(at time.Time) float64 { return float64(at.Unix()) }

func (out scrape) source(s *status.Source) {
	for _, state := range flowStates {
		out.add(sourceState, oneIf(s.State == state), s.Name, string(state))
	}
	out.add(sourceLag, s.LagSeconds, s.Name)
	if s.LagBytes != nil {
		out.add(sourceLagBytes, float64(*s.LagBytes), s.Name)
	}
	if s.RetainedBytes != nil {
		out.add(sourceRetained, float64(*s.RetainedBytes), s.Name)
	}
	out.add(logSize, float64(s.LogBytes), s.Name)
	out.add(logLimit, float64(s.LogLimit), s.Name)
}

func (out scrape) subscriber(s *status.Subscriber) {
	for _, state := range flowStates {
		out.add(subscriberState, oneIf(s.State == state), s.Source, s.Name, string(state))
	}
	out.add(lag, s.LagSeconds, s.Source, s.Name)
	out.add(lagBytes, float64(s.LagBytes), s.Source, s.Name)
	counts := sum(s.Tables).States
	for _, state := range tableStates {
		out.add(tableCount, float64(counts[state]), s.Source, s.Name, string(state))
	}
	if s.Verified != nil {
		out.add(verifiedAt, unix(s.Verified.At), s.Source, s.Name)
		out.add(verifyDifferent, float64(len(s.Verified.Different)), s.Source, s.Name)
		out.add(verifyUnchecked, float64(len(s.Verified.Unchecked)), s.Source, s.Name)
	}
}

func (out scrape) tables(s *status.Subscriber) {
	// Names with dots can read the same, and a repeated series would fail the whole scrape.
	seen := make(map[string]bool, len(s.Tables))
	for i := range s.Tables {
		table := &s.Tables[i]
		if table.State == status.Dropped {
			continue
		}
		name := label(table.Name)
		for seen[name] {
			name += "'"
		}
		seen[name] = true
		if table.State != status.Live {
			out.add(tableState, 1, s.Source, s.Name, name, string(table.State))
		}
		if table.RowsEstimated > table.RowsLoaded {
			out.add(rowsEstimated, float64(table.RowsEstimated), s.Source, s.Name, name)
		}
		out.add(rowsLoaded, float64(table.RowsLoaded), s.Source, s.Name, name)
		out.add(changes, float64(table.Changes), s.Source, s.Name, name)
		out.add(rejects, float64(table.Rejects), s.Source, s.Name, name)
		out.add(reloads, float64(table.Reloads), s.Source, s.Name, name)
	}
}

func (out scrape) job(job jobView) {
	name, broken := label(job.Name), job.Problem != ""
	if at := slices.IndexFunc(job.Runs, func(run runView) bool { return run.State != running }); at >= 0 {
		broken = broken || job.Runs[at].State != succeeded
	}
	if at := slices.IndexFunc(job.Runs, func(run runView) bool { return !run.Ended.IsZero() }); at >= 0 {
		out.add(jobDuration, job.Runs[at].Ended.Sub(job.Runs[at].Began).Seconds(), name)
	}
	if at := slices.IndexFunc(job.Runs, func(run runView) bool { return run.State == succeeded }); at >= 0 {
		out.add(jobSuccess, unix(job.Runs[at].Ended), name)
	}
	out.add(jobFailed, oneIf(broken), name)
	out.add(jobDue, unix(job.Due), name)
}
