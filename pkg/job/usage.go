package job

import "fmt"

// Usage is what a model API has counted for a turn, or for some of its requests.
type Usage struct {
	// InputTokens includes CachedTokens.
	InputTokens  int64 `json:"inputTokens"`
	CachedTokens int64 `json:"cachedTokens"`
	OutputTokens int64 `json:"outputTokens"`
	// CostUSD is zero if neither the CLI nor the operator gives a price.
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

// Budget is what one caller's turns may cost together, in a day and in a month by UTC. Zero is no limit.
type Budget struct {
	DailyUSD   float64 `json:"dailyUsd,omitempty"`
	MonthlyUSD float64 `json:"monthlyUsd,omitempty"`
}

// CheckDollars fails unless a number can be a limit on cost.
func CheckDollars(name string, usd float64) error {
	if usd >= 1e-6 && usd <= 1e9 {
		return nil
	}
	return fmt.Errorf("%s must be a number of dollars above 0, such as 2.5, or be left out", name)
}

// HasCostLimit reports whether the job's cost has to be known while it runs.
func (j *Job) HasCostLimit() bool {
	return j.Request.Kind.UsesModel() && (j.Request.MaxCostUSD > 0 || j.Budget != Budget{})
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
