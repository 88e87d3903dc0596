package codex

import (
	"cmp"
	"slices"
	"strings"
)

// modelChoice is a model, and how hard it is to think.
type modelChoice struct {
	Model  string `json:"model"`
	Effort string `json:"effort"`
}

// model is an entry of the CLI's catalogue.
type model struct {
	Name          string `json:"model"`
	IsDefault     bool   `json:"isDefault"`
	DefaultEffort string `json:"defaultReasoningEffort"`
	Efforts       []struct {
		Name string `json:"reasoningEffort"`
	} `json:"supportedReasoningEfforts"`
}

// modelChooser fills in the model and the effort that a turn leaves open. The thread's own settings
// cannot serve as the defaults, since a resumed thread has those of its last turn.
type modelChooser struct {
	catalogue []model
	// defaults has no Effort unless the user has chosen one, since each model has its own.
	defaults modelChoice
}

func newModelChooser(catalogue []model, userSettings table) modelChooser {
	var defaults modelChoice
	defaults.Model, _ = userSettings["model"].(string)
	defaults.Effort, _ = userSettings["model_reasoning_effort"].(string)
	for _, m := range catalogue {
		if m.IsDefault && defaults.Model == "" {
			defaults.Model = m.Name
		}
	}
	return modelChooser{catalogue: catalogue, defaults: defaults}
}

func (c modelChooser) choose(wanted modelChoice) modelChoice {
	name := cmp.Or(wanted.Model, c.defaults.Model)
	known := c.find(name)
	effort := cmp.Or(wanted.Effort, c.defaults.Effort, known.DefaultEffort, "medium")
	return modelChoice{Model: name, Effort: known.nearestEffort(effort)}
}

// find returns the model with the longest name that the wanted name starts with, as the CLI does for
// a name with a date. It returns the zero model if there is none.
func (c modelChooser) find(name string) model {
	var found model
	for _, m := range c.catalogue {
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
