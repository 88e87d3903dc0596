package adapters_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

func wantDropped(t *testing.T, turn rig.Turn) {
	t.Helper()
	turn.Want(t, "failed", "model_error")
	rig.Contains(t, turn.Hint, "your message", "dropped")
}

func TestAConversationGoesOnFromBeforeAPromptThatIsTooLong(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		r.Model.LimitContext(200_000)
		talk := r.Serve().Client().Talk(agent)
		talk.Say("[[note a]]")
		turn := talk.Send("[[note b]] " + strings.Repeat("many words", 90_000))
		wantDropped(t, turn)
		rig.Lacks(t, turn.Hint, "files")
		talk.Recalls("a")
		rig.Equal(t, lastRequest(t, r).Prompt(), "[[recall]]")
	})
}

func TestAConversationGoesOnElsewhereFromBeforeARefusedToolResult(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		client, first := r.Split().Gateway().Client(), r.Worker(agent)
		talk := client.Talk(agent)
		talk.Say("[[note a]]")
		turn := talk.Send("[[note b]] [[shell echo work > made.txt]] [[shell " + scripted.PoisonCommand + "]]")
		wantDropped(t, turn)
		rig.Equal(t, turn.ChangedFiles, []string{"made.txt"})
		first.Stop()

		r.Worker(agent)
		rig.Contains(t, talk.Say("[[shell cat made.txt]]").Output, "work")
		rig.Contains(t, lastRequest(t, r).Prompt(), "had to be dropped", `"made.txt"`)
		talk.Recalls("a")
		rig.Equal(t, lastRequest(t, r).Prompt(), "[[recall]]")
	})
}

// What the API refuses may also lie in a turn that was stopped before the refusal came, or in an answer.
func TestSlowEarlierTurnsAreDroppedOnlyIfThatGetsThePromptAccepted(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve().Client().Talk(agent)
		wantDropped(t, talk.Send("[[note first]] [[poison]]"))
		talk.Say("[[note a]]")
		for range 2 {
			wantDropped(t, talk.Send("[[poison]]"))
		}
		talk.Recalls("a")

		talk.Say("[[note b]] [[say once accepted]]")
		r.Model.Refuse("once accepted")
		wantDropped(t, talk.Send("hello"))
		rig.Contains(t, talk.Recalls("a").Hint, "the last turn", "dropped")
		rig.Equal(t, talk.Recalls("a").Hint, "")
	})
}
