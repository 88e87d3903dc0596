package telemetry

import (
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
	registry *prometheus.Registry

	jobs            *prometheus.CounterVec
	starts          *prometheus.CounterVec
	prepared        *prometheus.CounterVec
	resumed         *prometheus.CounterVec
	tokens          *prometheus.CounterVec
	checkpointBytes *prometheus.CounterVec
	queueWait       *prometheus.HistogramVec
	turnTime        *prometheus.HistogramVec
	overhead        *prometheus.HistogramVec
}

// NewMetrics starts each agent's series at zero, so that a rate sees the first event.
func NewMetrics(agents []string) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.jobs = m.counter("agentshim_jobs_total", "Turns that ended or were refused, by outcome and error code.", "outcome", "error")
	m.starts = m.counter("agentshim_starts_total", "Turns by the state of their CLI at the start: warm, spare or cold.", "start")
	m.prepared = m.counter("agentshim_prepared_total",
		"Jobs that needed a repository's files, by the prepared workspace that they found: hit, caught_up or miss.", "result")
	m.resumed = m.counter("agentshim_resumed_total",
		"Interrupted turns that a worker has claimed, by cause: crash, drain, outage, rate_limit, fallback, waiting or steer.", "cause")
	m.tokens = m.counter("agentshim_tokens_total", "Model tokens by kind: input, cached (a part of input) and output.", "kind")
	m.checkpointBytes = m.counter("agentshim_checkpoint_bytes_total", "Bytes stored for transcripts and workspaces.")
	m.queueWait = m.histogram("agentshim_queue_wait_seconds", "Time from a job's acceptance to a worker's claim.", 0.002)
	m.turnTime = m.histogram("agentshim_turn_seconds", "Time from the prompt to the CLI's answer.", 0.01)
	m.overhead = m.histogram("agentshim_overhead_seconds",
		"A worker's time for a job besides the CLI's turn: start, restore, checkpoint and commits.", 0.0005, "start")
	for _, agent := range agents {
		m.jobs.WithLabelValues(agent, string(job.Completed), "")
		for _, code := range []job.Code{job.AgentUnavailable, job.AuthError, job.SessionLost, job.StoreError, job.WorkerLost} {
			m.jobs.WithLabelValues(agent, string(job.Failed), string(code))
		}
		m.jobs.WithLabelValues(agent, string(job.Completed), string(job.StoreError))
		m.resumed.WithLabelValues(agent, string(job.Crashed))
	}
	return m
}

// counter adds a counter with the label "agent" before the given ones.
func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	options := prometheus.CounterOpts{Name: name, Help: help}
	return promauto.With(m.registry).NewCounterVec(options, append([]string{"agent"}, labels...))
}

// histogram adds a histogram with the label "agent" before the given ones. Each bucket is three times the one before.
func (m *Metrics) histogram(name, help string, firstBucket float64, labels ...string) *prometheus.HistogramVec {
	options := prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(firstBucket, 3, 13)}
	return promauto.With(m.registry).NewHistogramVec(options, append([]string{"agent"}, labels...))
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Gauge adds a gauge for one agent. Each scrape calls read.
func (m *Metrics) Gauge(name, help, agent string, read func() float64) {
	options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"agent": agent}}
	promauto.With(m.registry).NewGaugeFunc(options, read)
}

// Ended counts a job whose outcome this process has committed.
func (m *Metrics) Ended(j *job.Job) {
	agent := j.Conversation.Agent
	var code job.Code
	if j.Result.Error != nil {
		code = j.Result.Error.Code
	}
	m.jobs.WithLabelValues(agent, string(j.State), string(code)).Inc()
	m.addUsage(agent, j.OwnUsage(j.Result.Usage))
	for _, earlier := range j.EarlierAgents {
		m.addUsage(earlier.Agent, earlier.Usage)
	}
}

func (m *Metrics) addUsage(agent string, usage job.Usage) {
	m.addTokens(agent, "input", usage.InputTokens)
	m.addTokens(agent, "cached", usage.CachedTokens)
	m.addTokens(agent, "output", usage.OutputTokens)
}

func (m *Metrics) addTokens(agent, kind string, count int64) {
	m.tokens.WithLabelValues(agent, kind).Add(float64(max(count, 0))) // a counter panics on a negative number
}

// Resumed counts the claim of an interrupted turn.
func (m *Metrics) Resumed(agent string, cause job.Interruption) {
	m.resumed.WithLabelValues(agent, string(cause)).Inc()
}

// Turn is what a worker has measured of one turn.
type Turn struct {
	// Start is "warm", "spare" or "cold".
	Start string
	// Prepared is "hit", "caught_up" or "miss". It is empty if the job had no use for a prepared workspace.
	Prepared string
	// Waited is the time from the job's acceptance to its claim. It is zero for a turn that goes on after an interruption.
	Waited time.Duration
	// InCLI is the time from the prompt to the answer.
	InCLI           time.Duration
	CheckpointBytes int64
}

// Ran counts a turn. Total is the worker's whole time for it, from the claim to the commit.
func (m *Metrics) Ran(agent string, turn Turn, total time.Duration) {
	m.starts.WithLabelValues(agent, turn.Start).Inc()
	if turn.Prepared != "" {
		m.prepared.WithLabelValues(agent, turn.Prepared).Inc()
	}
	m.checkpointBytes.WithLabelValues(agent).Add(float64(turn.CheckpointBytes))
	if turn.Waited != 0 {
		m.queueWait.WithLabelValues(agent).Observe(max(turn.Waited, 0).Seconds())
	}
	m.turnTime.WithLabelValues(agent).Observe(turn.InCLI.Seconds())
	m.overhead.WithLabelValues(agent, turn.Start).Observe((total - turn.InCLI).Seconds())
}
