package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// promptLog reads the file in which the stand-in CLIs log every prompt that they receive.
type promptLog struct {
	t    *testing.T
	file string
}

// standInRig returns a rig with short leases and stand-in CLIs, and the log of the prompts that they receive.
// The isolation is "user", so that no sandbox keeps the stand-ins from writing the log.
func standInRig(t *testing.T) (*rig.Rig, promptLog) {
	t.Parallel()
	r := rig.New(t).StandIn()
	prompts := promptLog{t: t, file: filepath.Join(testenv.Dir(t), "journal")}
	r.Env = r.Env.With(rig.Env{
		"SHIM_LEASE_S":    "3",
		"SHIM_ISOLATION":  "user",
		"SHIM_PERMISSION": "full",
		"STANDIN_JOURNAL": prompts.file,
		"SHIM_PASS_ENV":   "STANDIN_*",
	})
	return r, prompts
}

func (l promptLog) all() []string {
	var prompts []string
	content, _ := os.ReadFile(l.file)
	for line := range strings.Lines(string(content)) {
		var prompt string
		if json.Unmarshal([]byte(line), &prompt) == nil {
			prompts = append(prompts, prompt)
		}
	}
	return prompts
}

func (l promptLog) count(part string) int {
	return len(slices.DeleteFunc(l.all(), func(prompt string) bool { return !strings.Contains(prompt, part) }))
}

func (l promptLog) waitFor(part string) {
	l.t.Helper()
	testenv.Eventually(l.t, 30*time.Second, "a CLI has the prompt "+part, func() bool { return l.count(part) > 0 })
}

func (l promptLog) wantCount(part string, want int) {
	l.t.Helper()
	if got := l.count(part); got != want {
		l.t.Fatalf("the prompt %q reached a CLI %d times, want %d", part, got, want)
	}
}

var noWait = rig.Args{"wait_s": 0}

func TestAKilledWorkersTurnEndsOnceAndIsNotRunAgain(t *testing.T) {
	r, prompts := standInRig(t)
	r.Split().Env["SHIM_LEASE_S"] = "" // the default, to hold it to the 20 s that the docs give
	client := r.Gateway().Client()
	first := r.Worker("claude")
	talk := client.Talk("claude")
	talk.Say("[[note kept]] [[shell echo kept > file]]")
	lost := talk.Go("[[note lost]] [[shell echo saved > file]] [[wait 1m]]", failWithWorker)
	waitForSaved(talk, "file", "saved")
	next := talk.Go("[[recall]]")
	r.Worker("claude")
	first.Kill()
	select {
	case turn := <-lost:
		turn.Want(t, "failed", "worker_lost")
	case <-time.After(20 * time.Second):
		t.Fatal("the turn has no outcome")
	}
	if turn := <-next; turn.Output != "You told me: kept, lost" {
		t.Errorf("the next turn is %+v", turn)
	}
	rig.Contains(t, talk.Say("[[shell cat file]]").Output, "saved")
	prompts.wantCount("[[note lost]]", 1)
}

func TestAJobThatHadNotBegunMovesToAnotherWorker(t *testing.T) {
	r, prompts := standInRig(t)
	client := r.Split().Gateway().Client()
	slow := r.Worker("claude", rig.Env{"STANDIN_START_DELAY": "1m"})
	testenv.Eventually(t, 10*time.Second, "the start-up check has ended", func() bool {
		return strings.Contains(slow.Log(), "agent ready")
	})
	done := client.Talk("claude").Go("moved")
	testenv.Eventually(t, 10*time.Second, "the CLI is starting", func() bool { return len(slow.Reapers()) == 1 })
	slow.Kill()
	r.Worker("claude")
	(<-done).Want(t, "completed", "")
	prompts.wantCount("moved", 1)
}

func TestAPausedWorkerCannotOverwriteNewerTurns(t *testing.T) {
	r, prompts := standInRig(t)
	client := r.Split().Gateway().Client()
	paused := r.Worker("claude")
	talk := client.Talk("claude")
	talk.Say("[[note a]]")
	stale := talk.Go("[[note stale]] [[wait 1s]]", failWithWorker)
	prompts.waitFor("stale")
	paused.Signal(syscall.SIGSTOP)
	other := r.Worker("claude")
	(<-stale).Want(t, "failed", "worker_lost")
	talk.Say("[[note b]]")

	paused.Signal(syscall.SIGCONT)
	testenv.Eventually(t, 10*time.Second, "the paused worker has tried to commit", func() bool {
		// It tries to end the turn or to hand it over, by whether it first sees the answer or its own sleep.
		return strings.Contains(paused.Log(), "not committed") || strings.Contains(paused.Log(), "the job is not this worker's")
	})
	other.Stop()
	talk.Recalls("a, b") // this runs on the worker whose local copy has "stale"
}

func TestTurnsRunInOrderThroughAnyGatewayAndHoldUpNoOtherContext(t *testing.T) {
	r, prompts := standInRig(t)
	clients := []*rig.Client{r.Split().Gateway().Client(), r.Gateway().Client()}
	r.Worker("claude")
	r.Worker("claude")
	gate := filepath.Join(testenv.Dir(t), "gate")
	talk := clients[0].Talk("claude")
	talk.Send("[[shell until test -e "+gate+"; do sleep 0.02; done]]", noWait).Want(t, "running", "")
	var notes []string
	for i := range 20 {
		notes = append(notes, fmt.Sprint(i))
		talk.Via(clients[i%2]).Send("[[note "+notes[i]+"]]", noWait).Want(t, "running", "")
	}
	clients[1].Talk("claude").Say("another context")
	prompts.wantCount("[[note", 0)
	testenv.Write(t, gate, "")
	talk.Recalls(strings.Join(notes, ", "))
}

func TestLosingTheGatewayDoesNotTouchTheJob(t *testing.T) {
	r, prompts := standInRig(t)
	crashing := r.Split().Gateway()
	stopping := r.Gateway()
	r.Worker("claude")
	talk := crashing.Client().Talk("claude")
	broken := talk.Go("[[note a]] [[wait 2s]]")
	prompts.waitFor("[[note a]]")
	crashing.Kill()
	<-broken

	waiting := talk.Via(stopping.Client()).Go("[[note b]] [[wait 3s]]")
	prompts.waitFor("[[note b]]")
	stopping.Stop()
	if turn := <-waiting; turn.State != "running" || len(turn.JobID) != 8 {
		t.Errorf("a stopping gateway answered %+v, want the job's handle", turn)
	}
	crashing.Start()
	talk.Recalls("a, b") // the client has not initialised again
}

func TestACallersBacklogStaysWithinItsSlots(t *testing.T) {
	r, prompts := standInRig(t)
	serve := r.Serve(rig.Env{
		"SHIM_CLAUDE_TOKEN":     "limited",
		"SHIM_MAX_RUNNING":      "2",
		"SHIM_MAX_TURNS":        "3",
		"SHIM_MAX_CALLER_JOBS":  "7",
		"SHIM_MAX_CONTEXT_JOBS": "2",
	})
	limited := serve.ClientAs("limited")
	gate := filepath.Join(testenv.Dir(t), "gate")
	var talks []*rig.Conversation
	for i := range 6 {
		talks = append(talks, limited.Talk("claude"))
		talks[i].Send("backlog [[shell until test -e "+gate+"; do sleep 0.02; done]]", noWait).Want(t, "running", "")
	}
	testenv.Eventually(t, 10*time.Second, "two of them run", func() bool { return prompts.count("backlog") == 2 })
	serve.Client().Talk("claude").Say("another caller")
	prompts.wantCount("backlog", 2)

	talks[0].Send("second", noWait).Want(t, "running", "")
	talks[1].Send("too many for the caller", noWait).Want(t, "failed", "busy: you have 7")
	testenv.Write(t, gate, "")
	testenv.Eventually(t, 10*time.Second, "all have run", func() bool {
		return prompts.count("backlog") == 6 && prompts.count("second") == 1
	})

	talk := serve.Client().Talk("claude")
	talk.Send("[[wait 1m]]", noWait)
	talk.Send("second", noWait)
	talk.Send("too many for the context", noWait).Want(t, "failed", "busy: this context has 2")
	prompts.wantCount("too many", 0)
}

func TestAResetStopsTheJobsAndDeletesTheContext(t *testing.T) {
	r, prompts := standInRig(t)
	serve := r.Serve()
	strays := rig.NewStrays(t)
	client := serve.Client()
	talk := client.Talk("claude")
	talk.Say("[[note secret]] [[shell echo secret > file]]")
	running := talk.Go("[[shell " + strays.Hang() + "]]")
	strays.WaitFor(3, 10*time.Second)
	talk.Send("queued", noWait)

	var reset struct{ Removed bool }
	client.Decode("reset_session", rig.Args{"context_id": talk.Args["context_id"]}, &reset)
	if count := strays.Count(); !reset.Removed || count != 0 {
		t.Fatalf("removed is %v, and %d commands are left", reset.Removed, count)
	}
	(<-running).Want(t, "failed", "killed")
	prompts.wantCount("queued", 0)
	testenv.Eventually(t, 5*time.Second, "the folder is gone", func() bool {
		folders, _ := filepath.Glob(serve.DataDir + "/workers/claude-1/*/work")
		return len(folders) == 0
	})
	client.Decode("reset_session", rig.Args{"context_id": talk.Args["context_id"]}, &reset)
	if reset.Removed {
		t.Error("it was removed twice")
	}
	talk.Say("[[note new]]")
	if turn := talk.Recalls("nothing", rig.Args{"create_new": true}); turn.Turn != 1 {
		t.Errorf("after create_new the turn is number %d", turn.Turn)
	}
}

func TestCommandsEndEvenWhenTheirKeeperIsKilled(t *testing.T) {
	r, _ := standInRig(t)
	serve := r.Serve()
	strays := rig.NewStrays(t)
	talk := serve.Client().Talk("claude")
	done := talk.Go("[[note a]] [[shell " + strays.Hang() + "]]")
	strays.WaitFor(3, 10*time.Second)
	testenv.Must(t, syscall.Kill(serve.Reapers()[0], syscall.SIGKILL))
	(<-done).Want(t, "failed", "cli_error")
	strays.WaitFor(0, 5*time.Second)
	talk.Send("[[crash]]").Want(t, "failed", "cli_error: the CLI exited (exit status 1): the stand-in crashed")
	talk.Recalls("a")
}

func TestAStoppingWorkerFinishesOrSavesItsTurns(t *testing.T) {
	r, prompts := standInRig(t)
	client := r.Split().Gateway().Client()
	worker := r.Worker("claude", rig.Env{"SHIM_DRAIN_S": "3", "SHIM_MAX_TURNS": "4"})
	short := client.Talk("claude")
	long := client.Talk("claude")
	shortTurn := short.Go("[[note short]] [[wait 1500ms]]")
	longTurn := long.Go("[[note long]] [[say so far]] [[stall]]", failWithWorker)
	movedTurn := client.Talk("claude").Go("[[note moved]] [[shell test -e begun || { touch begun; sleep 60; }]]")
	prompts.waitFor("moved")
	prompts.waitFor("short")
	prompts.waitFor("long")
	if code := worker.Stop(); code != 0 {
		t.Errorf("the exit code is %d", code)
	}
	(<-shortTurn).Want(t, "completed", "")
	if turn := <-longTurn; turn.Output != "so far" || !strings.HasPrefix(turn.RawError, "worker_lost") {
		t.Errorf("the long turn is %+v", turn)
	}
	r.Worker("claude")
	short.Recalls("short")
	long.Recalls("long")
	(<-movedTurn).Want(t, "completed", "")
	prompts.wantCount("may have run", 1)
}
