package codex

import (
	"slices"
	"strings"
)

// model is an entry of the CLI's catalogue.
type model struct {
	Name          string `json:"model"`
	IsDefault     bool   `json:"isDefault"`
	DefaultEffort string `json:"defaultReasoningEffort"`
	Efforts       []struct {
		Name string `json:"reasoningEffort"`
	} `json:"supportedReasoningEfforts"`
}

// findModel takes the longest name that the wanted one starts with, as the CLI does for a dated
// model. It returns the zero model if there is none.
func findModel(catalogue []model, name string) (found model) {
	for _, m := range catalogue {
		if strings.HasPrefix(name, m.Name) && len(m.Name) > len(found.Name) {
			found = m
		}
	}
	return found
}

// nearestEffort returns the one of the model's efforts that is nearest to the wanted one. The CLI
// passes on any effort, and the API refuses one that the model lacks.
func (m model) nearestEffort(wanted string) string {
	scale := []string{"none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent"}
	target := slices.Index(scale, wanted)
	if target < 0 {
		return wanted
	}
	nearest := wanted
	least := len(scale)
	for _, effort := range m.Efforts {
		rank := slices.Index(scale, effort.Name)
		distance := max(rank-target, target-rank)
		if rank >= 0 && distance < least {
			nearest = effort.Name
			least = distance
		}
	}
	return nearest
}
