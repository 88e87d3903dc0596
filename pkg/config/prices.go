package config

import (
	"cmp"
	"errors"

	"github.com/agentshim/agentshim/pkg/job"
)

// Price is what a million tokens of one model cost, in dollars.
type Price struct {
	Input  *float64 `yaml:"input"`
	Output *float64 `yaml:"output"`
	// Cached is for input that is read from the cache. Without it, that costs as much as other input.
	Cached *float64 `yaml:"cached"`
}

// Price returns the operator's price for an agent's model, or nil. The model is empty for the CLI's default.
func (s *Settings) Price(agent, model string) *Price {
	if price, ok := s.Custom.Agents[agent].Prices[cmp.Or(model, "default")]; ok {
		return &price
	}
	return nil
}

// Of returns what the tokens cost.
func (p Price) Of(used job.Usage) float64 {
	input := float64(used.InputTokens-used.CachedTokens) * *p.Input
	cached := float64(used.CachedTokens) * *cmp.Or(p.Cached, p.Input)
	output := float64(used.OutputTokens) * *p.Output
	return (input + cached + output) / 1e6
}

func (p Price) check() error {
	for _, dollars := range []*float64{p.Input, p.Output, cmp.Or(p.Cached, p.Input)} {
		if isPrice := dollars != nil && *dollars >= 0 && *dollars <= 1e6; !isPrice {
			return errors.New("a price needs input and output, and may have cached, each in dollars for a million tokens")
		}
	}
	return nil
}
