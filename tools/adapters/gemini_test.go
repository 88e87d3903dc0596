package adapters_test

import (
	"testing"

	"github.com/agentshim/agentshim/tools/rig"
)

func geminiRig(t *testing.T) *rig.Rig {
	t.Parallel()
	return rig.New(t).Only("gemini")
}

// A change of permission starts a new process, which has only the transcript to go by.
var readOnly = rig.Args{"permission": "read"}

func TestGeminiRemembersAcrossRestartsAndASummary(t *testing.T) {
	r := geminiRig(t)
	talk := r.Serve().Client().Talk("gemini", full)
	talk.Say("[[note a]] [[think hm]] [[shell echo one]] [[and]] [[shell echo two]]")
	talk.Say("[[note b]] [[shell echo three]]")
	talk.Recalls("a, b", readOnly)
	rig.Equal(t, len(lastRequest(t, r).Results), 3)

	// At half of its context the CLI sums up the history, and from then on files its calls wrongly.
	talk.Say("[[note c]] [[tokens 600000]] [[count 2000]]")
	talk.Say("[[note d]] [[shell echo four]] [[shell echo five]]")
	before := lastRequest(t, r)
	rig.Contains(t, before.Body, "state_snapshot")
	talk.Recalls("a, b, c, d", readOnly)
	rig.Equal(t, lastRequest(t, r).Results, before.Results)
}
