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
		client := r.Split().Gateway().Client()
		first := r.Worker(agent)
		talk := client.Talk(agent)
		talk.Say("[[note a]]")
		turn := talk.Send("[[note b]] [[shell echo work > made.txt]] [[shell " + scripted.PoisonCommand + "]]")
		wantDropped(t, turn)
		rig.Equal(t, turn.ChangedFiles, []string{"made.txt"})
		first.Stop()

		r.Worker(agent)
		rig.Contains(t, talk.Say("[[shell cat made.txt]]").Output, "work")
		rig.Contains(t, lastRequest(t, r).Prompt(), "had to be dropped", `"made.txt"`)
		rig.Lacks(t, lastRequest(t, r).Body, "echo work")
		talk.Recalls("a")
		rig.Equal(t, lastRequest(t, r).Prompt(), "[[recall]]")
	})
}

// An API also answers 400 for an account's state, and a gateway for its own troubles, in words that nobody can list.
func TestWorkComesBackWhenARefusalHasPassed(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve().Client().Talk(agent, full)
		r.Model.Refuse("OUTAGE")
		refused := talk.Send("[[note a]] [[shell echo x >> ran; echo outage | tr a-z A-Z]]")
		refused.Want(t, "failed", "model_error")
		r.Model.Refuse("") // every request contains the empty string
		talk.Send("[[note b]]").Want(t, "failed", "model_error")

		r.Model.Refuse("what no request holds")
		back := talk.Recalls("a")
		rig.Contains(t, back.Hint, "is back")
		rig.Equal(t, lastRequest(t, r).Prompt(), "[[recall]]")
		rig.Contains(t, lastRequest(t, r).Body, "OUTAGE")
		counted := talk.Say("[[shell grep -cH x ran]]")
		rig.Contains(t, counted.Output, "ran:1")
		rig.Equal(t, counted.Hint, "")
	})
}

func TestSlowAForkIsToldOfARefusedTurnsFiles(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		client := r.Serve().Client()
		talk := client.Talk(agent, full, rig.Args{"context_id": "first"})
		talk.Say("[[note a]]")
		wantDropped(t, talk.Send("[[note b]] the task [[shell touch made; "+scripted.PoisonCommand+"]]"))
		client.Talk(agent).Recalls("a", rig.Args{"fork_from": "first"})
		rig.Contains(t, lastRequest(t, r).Prompt(), `"made"`)

		rig.Contains(t, talk.Recalls("a").Hint, "dropped for good")
		rig.Contains(t, lastRequest(t, r).Prompt(), `"made"`)
		rig.Equal(t, talk.Recalls("a").Hint, "")
	})
}

// What the API refuses may also lie in a turn that was stopped before the refusal came, or in an answer.
func TestSlowEarlierTurnsAreDroppedOnlyIfThatGetsThePromptAccepted(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve().Client().Talk(agent)
		wantDropped(t, talk.Send("[[note first]] [[poison]]"))
		sessionID := talk.Say("[[note a]]").SessionID
		for range 2 {
			turn := talk.Send("[[poison]]")
			wantDropped(t, turn)
			rig.Equal(t, turn.SessionID, sessionID)
		}
		talk.Recalls("a")

		talk.Say("[[note b]] [[say once accepted]]")
		r.Model.Refuse("once accepted")
		wantDropped(t, talk.Send("hello"))
		rig.Contains(t, talk.Recalls("a").Hint, "the last turn", "dropped")
		rig.Equal(t, talk.Recalls("a").Hint, "")
	})
}
