package telemetry

import (
	"cmp"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/agentshim/agentshim/pkg/job"
)

// Metrics are one process's Prometheus metrics. No label holds a caller's text.
type Metrics struct {
	registry                              *prometheus.Registry
	jobs, starts, tokens, checkpointBytes *prometheus.CounterVec
	queueWait, turnTime, overhead         *prometheus.HistogramVec
}

// NewMetrics starts each agent's series at zero, so that a rate sees the first event.
func NewMetrics(agents []string) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"agent"}, labels...))
	}
	histogram := func(name, help string, least float64, labels ...string) *prometheus.HistogramVec {
		return promauto.With(m.registry).NewHistogramVec(
			prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(least, 3, 13)}, append([]string{"agent"}, labels...))
	}
	m.jobs = counter("agentshim_jobs_total", "Turns that ended or were refused, by outcome and error code.", "outcome", "error")
	m.starts = counter("agentshim_starts_total", "Turns by how their CLI was come by: warm, spare or cold.", "start")
	m.tokens = counter("agentshim_tokens_total", "Model tokens: input, of which cached, and output.", "kind")
	m.checkpointBytes = counter("agentshim_checkpoint_bytes_total", "Bytes stored for transcripts and workspaces.")
	m.queueWait = histogram("agentshim_queue_wait_seconds", "From a job's acceptance to a worker's claim.", 0.002)
	m.turnTime = histogram("agentshim_turn_seconds", "From the prompt to the CLI's answer.", 0.01)
	m.overhead = histogram("agentshim_overhead_seconds", "A worker's time for a job besides the CLI's turn: start, restore, checkpoint and commits.", 0.0005, "start")
	for _, agent := range agents {
		m.jobs.WithLabelValues(agent, string(job.Completed), "")
		for _, code := range []job.Code{job.AgentUnavailable, job.AuthError, job.SessionLost, job.StoreError, job.WorkerLost} {
			m.jobs.WithLabelValues(agent, string(job.Failed), string(code))
		}
		m.jobs.WithLabelValues(agent, string(job.Completed), string(job.StoreError))
	}
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Gauge adds a metric of an agent's that is read at each scrape.
func (m *Metrics) Gauge(name, help, agent string, read func() float64) {
	promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"agent": agent}}, read)
}

// Ended counts a job whose outcome this process has committed.
func (m *Metrics) Ended(j *job.Job) {
	agent := j.Conversation.Agent
	usage := j.Result.Usage
	m.jobs.WithLabelValues(agent, string(j.State), string(cmp.Or(j.Result.Error, &job.Error{}).Code)).Inc()
	for kind, count := range map[string]int64{"input": usage.InputTokens, "cached": usage.CachedTokens, "output": usage.OutputTokens} {
		m.tokens.WithLabelValues(agent, kind).Add(float64(max(count, 0)))
	}
}

// Turn is what a worker has measured of one turn.
type Turn struct {
	// Start is "warm", "spare" or "cold".
	Start           string
	Waited, InCLI   time.Duration
	CheckpointBytes int64
}

// Ran counts a turn that a worker has had for that long in all.
func (m *Metrics) Ran(agent string, turn Turn, total time.Duration) {
	m.starts.WithLabelValues(agent, turn.Start).Inc()
	m.checkpointBytes.WithLabelValues(agent).Add(float64(turn.CheckpointBytes))
	m.queueWait.WithLabelValues(agent).Observe(max(turn.Waited, 0).Seconds())
	m.turnTime.WithLabelValues(agent).Observe(turn.InCLI.Seconds())
	m.overhead.WithLabelValues(agent, turn.Start).Observe((total - turn.InCLI).Seconds())
}
