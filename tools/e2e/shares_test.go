package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestOneCallersLongJobsLeaveASlotToOthers(t *testing.T) {
	r, prompts := standInRig(t)
	r.Split().Env = r.Env.With(rig.Env{"SHIM_MAX_TURNS": "1", "SHIM_CLAUDE_TOKEN": "bob"})
	metrics := testenv.FreeAddress()
	gateway := r.Gateway(rig.Env{"SHIM_METRICS_LISTEN": metrics})
	for range 3 {
		r.Worker("claude")
	}
	ann := gateway.Client()
	bob := gateway.ClientAs("bob")
	waitForTurns := func(count int) {
		t.Helper()
		testenv.Eventually(t, time.Minute, fmt.Sprint(count, " turns have begun"), func() bool { return len(prompts.all()) >= count })
		rig.Equal(t, len(prompts.all()), count)
	}

	for i := range 20 {
		ann.Ask("claude", fmt.Sprint("[[wait 1h]] ann ", i))
	}
	waitForTurns(2)
	// An autoscaler is asked for her jobs, and for the slot that she has to leave.
	rig.Equal(t, rig.Get("http://"+metrics+"/load/claude"), "{\"jobs\":21}\n")
	talk := bob.Talk("claude")
	talk.Say("[[note here]]")
	talk.Recalls("here")

	// A new worker raises her share.
	r.Worker("claude")
	waitForTurns(5)

	// Her freed slot goes to him, though her other jobs have waited longer.
	bob.Ask("claude", "[[wait 1h]] bob 0")
	prompts.waitFor("[[wait 1h]] bob 0")
	bob.Ask("claude", "[[wait 1h]] bob 1")
	for _, id := range ann.Jobs(nil) {
		if ann.Status(id).Status == "running" {
			ann.Call("kill_job", rig.Args{"job_id": id})
			break
		}
	}
	waitForTurns(7)
	rig.Equal(t, prompts.all()[6], "[[wait 1h]] bob 1")

	host, err := os.Hostname()
	testenv.Must(t, err)
	listed := r.Run(rig.Env{"SHIM_URL": gateway.URL}, "jobs", "--all-callers", "-n", "1").Want(t, 0, "CALLER", "WORKER", "REPOSITORY")
	rig.Contains(t, listed, "claude  "+host+" ", "bob 1")
	asBob := rig.Env{"SHIM_URL": gateway.URL, "SHIM_TOKEN": "bob", "SHIM_CLAUDE_TOKEN": ""}
	r.Run(asBob, "jobs", "--all-callers").Want(t, 2, "only an admin")
	killAll(ann, bob)
}

func killAll(clients ...*rig.Client) {
	for _, client := range clients {
		for _, id := range client.Jobs(nil) {
			client.Call("kill_job", rig.Args{"job_id": id})
		}
	}
}

func TestTheNextTurnsOfAPinnedConversationTakeTurnsWithOtherCallers(t *testing.T) {
	r, prompts := standInRig(t)
	folder := testenv.Dir(t)
	r.Split().Env = r.Env.With(rig.Env{"SHIM_MAX_TURNS": "1", "SHIM_CLAUDE_TOKEN": "bob", "SHIM_WORKDIR": folder})
	gateway := r.Gateway()
	r.Worker("claude")
	talk := gateway.Client().Talk("claude")
	release := filepath.Join(folder, "release")
	first := "[[shell until test -e " + release + "; do sleep 0.05; done]]"
	atOnce := rig.Args{"wait_s": 0}
	talk.Send(first, atOnce)
	prompts.waitFor(first)
	talk.Send("second", atOnce)
	last := talk.Send("third", atOnce)
	bob := gateway.ClientAs("bob")
	bob.Ask("claude", "bob 0")
	bob.Ask("claude", "bob 1")

	testenv.Write(t, release, "")
	gateway.Client().Answer(last.JobID)
	rig.Equal(t, prompts.all(), []string{first, "bob 0", "second", "bob 1", "third"})
}
