package codex

import "github.com/agentshim/agentshim/pkg/job"

// tokenUsage is what the CLI says after each response of the model, and repeats on many other occasions.
type tokenUsage struct {
	Last  tokens `json:"last"`
	Total tokens `json:"total"`
}

type tokens struct {
	Input  int64 `json:"inputTokens"`
	Cached int64 `json:"cachedInputTokens"`
	Output int64 `json:"outputTokens"`
}

func (t tokens) usage() job.Usage {
	return job.Usage{InputTokens: t.Input, CachedTokens: t.Cached, OutputTokens: t.Output}
}

// threadUsage follows a thread's running total.
type threadUsage struct {
	total job.Usage
	// isKnown is false for a resumed thread until the CLI has stated its total.
	isKnown bool
}

// update returns what has been spent since the last update. The total starts again from zero when
// the model's context window is full.
func (t *threadUsage) update(now tokenUsage) job.Usage {
	spent := now.Last.usage()
	if t.isKnown {
		spent = now.Total.usage().Excess(t.total)
	}
	t.total = now.Total.usage()
	t.isKnown = true
	return spent
}

// turnUsage emits a turn's usage as it becomes known, from the CLI's notifications or from its transcript.
// The two overlap, so the greater counts.
type turnUsage struct {
	emit func(job.Event)
	// announced is the sum of what the CLI has announced, and emitted the sum of the events.
	announced job.Usage
	emitted   job.Usage
}

func (t *turnUsage) announce(spent job.Usage) {
	t.announced.Add(spent)
	t.raiseTo(t.announced)
}

// raiseTo emits what is missing of that total.
func (t *turnUsage) raiseTo(total job.Usage) {
	more := total.Excess(t.emitted)
	if more != (job.Usage{}) {
		t.emitted.Add(more)
		t.emit(job.Event{Kind: job.EventUsage, Usage: more})
	}
}
