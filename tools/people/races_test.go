package people_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

var interactive = rig.Args{"interactive": true}

// standInBehindTwoGateways returns a client of each.
func standInBehindTwoGateways(t *testing.T, env rig.Env) [2]*rig.Client {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	r.Env = r.Env.With(env)
	r.Worker("claude")
	return [2]*rig.Client{r.Gateway().Client(), r.Gateway().Client()}
}

func TestOfTwoAnswersAtOnceOneCountsAndTheOtherIsRefused(t *testing.T) {
	clients := standInBehindTwoGateways(t, nil)
	talk := clients[0].Talk("claude", interactive)
	for range 20 {
		waiting := talk.Send(rig.Question("Which?"))
		var replies [2]rig.Reply
		var errs [2]error
		var answering sync.WaitGroup
		for i, client := range clients {
			answering.Go(func() {
				args := rig.Args{"job_id": waiting.JobID, "input_id": waiting.Input.ID, "answer": fmt.Sprintf("[[say answer %d]]", i)}
				replies[i], errs[i] = client.Try(context.Background(), "answer_job", args)
			})
		}
		answering.Wait()

		rig.Equal(t, errs, [2]error{})
		winner := 0
		if replies[0].IsError {
			winner = 1
		}
		rig.Contains(t, replies[1-winner].Text, "already answered by another call")
		rig.Equal(t, clients[0].Outcome(waiting.JobID).Output, fmt.Sprint("answer ", winner))
	}
}

func TestAfterTheTimeoutTheTurnGoesOnAndAnAnswerIsRefused(t *testing.T) {
	for name, slotTime := range map[string]string{"in its slot": "60", "without one": "0.1"} {
		t.Run(name, func(t *testing.T) {
			clients := standInBehindTwoGateways(t, rig.Env{"SHIM_INPUT_S": "1", "SHIM_INPUT_SLOT_S": slotTime})
			waiting := clients[0].Talk("claude", interactive).Send(rig.AskToRun("edit", "touch made"), rig.Args{"permission": "read"})
			testenv.Eventually(t, time.Minute, "the turn ends", func() bool { return clients[1].Status(waiting.JobID).CompletedAt != "" })

			done := clients[1].Outcome(waiting.JobID)
			done.Want(t, "completed", "")
			rig.Equal(t, len(done.ChangedFiles), 0)
			clients[1].Refuses("answer_job", rig.Args{"job_id": done.JobID, "input_id": waiting.Input.ID, "allow": true}, "came too late")
		})
	}
}

// Each steer is sent a little later than the last, until several have come too late.
func TestASteerAtTheTurnsEndIsEitherAnsweredOrRefused(t *testing.T) {
	clients := standInBehindTwoGateways(t, nil)
	talk := clients[0].Talk("claude", rig.Args{"wait_s": 0})
	clients[0].Outcome(talk.Send("Start the CLI.").JobID)
	taken := 0
	refused := 0
	for delay := time.Duration(0); refused < 5 || taken == 0; delay += time.Millisecond {
		id := talk.Send("[[wait 20ms]] [[say first]]").JobID
		time.Sleep(delay % (200 * time.Millisecond))
		reply := clients[1].Call("steer_job", rig.Args{"job_id": id, "text": "[[say steered]]"})
		done := clients[0].Outcome(id)

		done.Want(t, "completed", "")
		isLate := reply.IsError || strings.Contains(done.Hint, "before it took message 1")
		if isLate == (done.Output == "steered") {
			t.Fatalf("the steer gave %s, and the turn %q (%s)", reply.Text, done.Output, done.Hint)
		}
		if reply.IsError {
			rig.Contains(t, reply.Text, "the turn has ended")
			refused++
		} else {
			taken++
		}
	}
}

func TestNoOtherCallerCanAnswerOrSteerAndNoApprovalPassesTheCeiling(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	const annsToken = "a-token-of-ann-that-is-long-enough"
	serve := r.Serve(rig.Env{"SHIM_CLAUDE_TOKEN": annsToken})
	owner := serve.Client()
	ann := serve.ClientAs(annsToken)
	reach := func(client *rig.Client, waiting rig.Turn, refusal string) {
		client.Refuses("answer_job", rig.Args{"job_id": waiting.JobID, "input_id": waiting.Input.ID, "answer": "mine"}, refusal)
		client.Refuses("steer_job", rig.Args{"job_id": waiting.JobID, "text": "mine"}, refusal)
	}
	owners := owner.Talk("claude", interactive).Send(rig.Question("Yours?"))
	anns := ann.Talk("claude", interactive).Send(rig.Question("Yours?"))

	reach(ann, owners, "not found")
	reach(owner, anns, "may steer or answer it")

	command := rig.AskToRun("full", "true")
	rig.Equal(t, string(owner.Reply(owners, rig.Args{"answer": command}).Input.Permission), "full")
	ann.Reply(anns, rig.Args{"answer": command}).Want(t, "completed", "")
}
