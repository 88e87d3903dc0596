package codex

import (
	"encoding/json"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestATurnGetsTheNearestEffortThatItsModelHas(t *testing.T) {
	var catalogue []model
	testenv.Must(t, json.Unmarshal([]byte(`[
		{"model": "gpt-mini", "defaultReasoningEffort": "medium", "supportedReasoningEfforts": [{"reasoningEffort": "medium"}]},
		{"model": "gpt", "isDefault": true, "defaultReasoningEffort": "low",
			"supportedReasoningEfforts": [{"reasoningEffort": "low"}, {"reasoningEffort": "high"}]}
	]`), &catalogue))
	for _, c := range []struct {
		settings     table
		wanted, want modelChoice
	}{
		{nil, modelChoice{}, modelChoice{"gpt", "low"}},
		{nil, modelChoice{"", "minimal"}, modelChoice{"gpt", "low"}},
		{nil, modelChoice{"", "max"}, modelChoice{"gpt", "high"}},
		{nil, modelChoice{"gpt-mini-2027-01-01", "high"}, modelChoice{"gpt-mini-2027-01-01", "medium"}},
		{nil, modelChoice{"unknown", "max"}, modelChoice{"unknown", "max"}},
		{table{"model": "mine", "model_reasoning_effort": "high"}, modelChoice{}, modelChoice{"mine", "high"}},
	} {
		if got := newModelChooser(catalogue, c.settings).choose(c.wanted); got != c.want {
			t.Errorf("with the settings %v, %+v became %+v, want %+v", c.settings, c.wanted, got, c.want)
		}
	}
}
