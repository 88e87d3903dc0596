package job

// Usage is what a model API has counted for a turn, or for some of its requests.
type Usage struct {
	// InputTokens includes CachedTokens.
	InputTokens  int64 `json:"inputTokens"`
	CachedTokens int64 `json:"cachedTokens"`
	OutputTokens int64 `json:"outputTokens"`
	// CostUSD is zero if the CLI reports no cost.
	CostUSD float64 `json:"costUsd,omitempty"`
}

// Add adds more to u.
func (u *Usage) Add(more Usage) {
	u.InputTokens += more.InputTokens
	u.CachedTokens += more.CachedTokens
	u.OutputTokens += more.OutputTokens
	u.CostUSD += more.CostUSD
}

// Excess returns by how much each figure of u is greater than the same figure of other, or zero where it is not.
func (u Usage) Excess(other Usage) Usage {
	return Usage{
		InputTokens:  max(u.InputTokens-other.InputTokens, 0),
		CachedTokens: max(u.CachedTokens-other.CachedTokens, 0),
		OutputTokens: max(u.OutputTokens-other.OutputTokens, 0),
		CostUSD:      max(u.CostUSD-other.CostUSD, 0),
	}
}

// AgentUsage is one agent's part of a turn's usage.
type AgentUsage struct {
	Agent string `json:"agent"`
	Usage Usage  `json:"usage,omitzero"`
}

// OwnUsage returns the part of the turn's usage so far that its present agent has had.
func (j *Job) OwnUsage(total Usage) Usage {
	var earlier Usage
	for _, part := range j.EarlierAgents {
		earlier.Add(part.Usage)
	}
	return total.Excess(earlier)
}
