package job

// Excess returns by how much each figure of u is greater than other's.
func (u Usage) Excess(other Usage) Usage {
	return Usage{
		InputTokens:  max(u.InputTokens-other.InputTokens, 0),
		CachedTokens: max(u.CachedTokens-other.CachedTokens, 0),
		OutputTokens: max(u.OutputTokens-other.OutputTokens, 0),
		CostUSD:      max(u.CostUSD-other.CostUSD, 0),
	}
}
