package claude

import (
	"cmp"

	"github.com/agentshim/agentshim/pkg/job"
)

// apiUsage is what the API reports for one response. Input leaves out the cached tokens.
type apiUsage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
}

func (u apiUsage) tokens() job.Usage {
	return job.Usage{InputTokens: u.Input + u.CacheRead + u.CacheWrite, CachedTokens: u.CacheRead, OutputTokens: u.Output}
}

// update takes later figures, which are running totals. Those that have not changed may be missing.
func (u *apiUsage) update(later apiUsage) {
	u.Input = cmp.Or(later.Input, u.Input)
	u.Output = cmp.Or(later.Output, u.Output)
	u.CacheRead = cmp.Or(later.CacheRead, u.CacheRead)
	u.CacheWrite = cmp.Or(later.CacheWrite, u.CacheWrite)
}

// modelUsage is the CLI's sum for one model.
type modelUsage struct {
	Input      int64   `json:"inputTokens"`
	Output     int64   `json:"outputTokens"`
	CacheRead  int64   `json:"cacheReadInputTokens"`
	CacheWrite int64   `json:"cacheCreationInputTokens"`
	CostUSD    float64 `json:"costUSD"`
}

// meter adds up a turn's usage from two sources, since neither is enough. The main agent's
// responses give the API's own figures, at once. The CLI's sum alone covers subagents, compaction
// and the web tools; but a CLI that dies gives none, and for a stream that broke off the sum holds
// either a guess or nothing.
type meter struct {
	// ended is the usage of the main agent's responses that have ended, and streaming that of the one that has not.
	ended     job.Usage
	streaming *apiUsage
	// failed is the part of ended that the CLI leaves out of its sum.
	failed job.Usage
	// subagents holds what the CLI has shown of their usage, in case no sum comes. It lacks the output of their tool calls.
	subagents map[string]job.Usage
	// hasHiddenRequests says that the CLI has made requests whose responses it does not show.
	hasHiddenRequests bool
	// sum is the CLI's own.
	sum job.Usage
	// costSoFar is what the CLI has said when it was asked in mid-turn.
	costSoFar float64
	// taken is all that take has returned.
	taken job.Usage
}

func (m *meter) startStream(usage apiUsage) {
	m.endStream()
	m.streaming = &usage
}

func (m *meter) updateStream(usage apiUsage) {
	if m.streaming != nil {
		m.streaming.update(usage)
	}
}

func (m *meter) endStream() {
	if m.streaming != nil {
		m.ended.Add(m.streaming.tokens())
		m.streaming = nil
	}
}

// failStream ends a stream in which the API sent an error before any block was complete.
func (m *meter) failStream() {
	if m.streaming != nil {
		m.failed.Add(m.streaming.tokens())
	}
	m.endStream()
}

// expectHiddenRequests is called for a compaction, and for a tool that asks the model itself.
func (m *meter) expectHiddenRequests() { m.hasHiddenRequests = true }

func (m *meter) addSubagent(id string, usage apiUsage) {
	if m.subagents == nil {
		m.subagents = map[string]job.Usage{}
	}
	m.subagents[id] = usage.tokens()
}

func (m *meter) addSum(byModel map[string]modelUsage) {
	for _, u := range byModel {
		usage := apiUsage{Input: u.Input, Output: u.Output, CacheRead: u.CacheRead, CacheWrite: u.CacheWrite}.tokens()
		usage.CostUSD = u.CostUSD
		m.sum.Add(usage)
	}
}

// take returns what has been used since it was last called.
func (m *meter) take() job.Usage {
	total := m.ended
	if m.streaming != nil {
		total.Add(m.streaming.tokens())
	}
	total.Add(m.hiddenUsage(total))
	total.CostUSD = max(m.sum.CostUSD, m.costSoFar)
	fresh := total.Excess(m.taken)
	m.taken.Add(fresh)
	return fresh
}

// hiddenUsage returns the tokens of the requests that were not the main agent's, given the main agent's usage.
func (m *meter) hiddenUsage(main job.Usage) job.Usage {
	if m.sum.InputTokens == 0 { // No sum has come.
		var shown job.Usage
		for _, usage := range m.subagents {
			shown.Add(usage)
		}
		return shown
	}
	if m.hasHiddenRequests {
		main = main.Excess(m.failed)
	}
	hidden := m.sum.Excess(main)
	if hidden.InputTokens == 0 {
		return job.Usage{} // There was no other request, so any output that is left over is the CLI's guess.
	}
	return hidden
}
