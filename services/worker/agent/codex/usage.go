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
// the context is full.
func (t *threadUsage) update(now tokenUsage) job.Usage {
	spent := now.Last.usage()
	if t.isKnown {
		spent = now.Total.usage().Excess(t.total)
	}
	t.total = now.Total.usage()
	t.isKnown = true
	return spent
}

// turnUsage emits a turn's usage as it becomes known, from the CLI's word or from its transcript.
type turnUsage struct {
	emit               func(job.Event)
	announced, emitted job.Usage
}

func (t *turnUsage) announce(spent job.Usage) {
	t.announced.Add(spent)
	t.raiseTo(t.announced)
}

func (t *turnUsage) raiseTo(total job.Usage) {
	more := total.Excess(t.emitted)
	if more != (job.Usage{}) {
		t.emitted.Add(more)
		t.emit(job.Event{Kind: job.EventUsage, Usage: more})
	}
}
