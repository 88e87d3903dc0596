package e2e_test

import (
	"testing"

	"github.com/agentshim/agentshim/tools/rig"
)

func TestAnAnsweredTurnThatLeavesNoTranscriptIsAStoreError(t *testing.T) {
	r, _ := standInRig(t)
	talk := r.Serve().Client().Talk("claude")
	talk.Say("[[note a]]")
	turn := talk.Send("[[note b]] [[unwritten]] [[shell echo x > made.txt]] [[say the answer]]")
	turn.Want(t, "completed", "store_error")
	rig.Contains(t, turn.RawError, "will not remember")
	rig.Equal(t, turn.Output, "the answer")
	rig.Equal(t, turn.ChangedFiles, []string{"made.txt"})
	talk.Recalls("a")
}

func TestATranscriptThatAnUntestedVersionCutsDownIsNotStored(t *testing.T) {
	r, _ := standInRig(t)
	talk := r.Serve(rig.Env{"STANDIN_VERSION": "9.9.9"}).Client().Talk("claude")
	talk.Say("[[note a]] and many more words")
	turn := talk.Send("[[overwrite]]")
	turn.Want(t, "completed", "store_error")
	rig.Contains(t, turn.RawError, "9.9.9 is untested")
	talk.Recalls("a")
}
