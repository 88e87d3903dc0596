package e2e_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

var createNew = rig.Args{"create_new": true}

// missingRepo is allowed by SHIM_ALLOWED_REPOS, and fails only when a worker clones it.
func missingRepo(r *rig.Rig) rig.Args {
	server := "https://" + testenv.FreeAddress() + "/"
	r.Env["SHIM_ALLOWED_REPOS"] = server
	return rig.Args{"repo": server + "missing.git"}
}

func TestCreateNewKeepsTheConversationUnlessItsTurnBegins(t *testing.T) {
	r, _ := standInRig(t)
	missing := missingRepo(r)
	serve := r.Serve(rig.Env{"SHIM_MAX_CALLER_JOBS": "1"})
	client := serve.Client()
	talk := client.Talk("claude")
	first := talk.Say("[[note kept]] [[shell echo kept > file]]")

	for _, refused := range []rig.Args{missing, {"repo": "https://127.0.0.1:1/not-allowed.git"}, {"working_directory": "/missing"}} {
		talk.Send("hi", createNew, refused).Want(t, "failed", "workspace_error")
		talk.Recalls("kept")
	}
	name := talk.Args["context_id"].(string)
	r.Run(rig.Env{"SHIM_URL": serve.URL}, "ask", "claude", "-c", name, "--new", "-C", "/missing", "hi").Want(t, 1, "is kept")
	other := client.Ask("claude", "[[wait 1m]]")
	talk.Send("hi", createNew).Want(t, "failed", "busy")
	client.Call("kill_job", rig.Args{"job_id": other})
	talk.Recalls("kept")
	rig.Contains(t, talk.Say("[[shell cat file]]").Output, "kept")

	fresh := talk.Say("[[note new]] [[shell ls]]", createNew)
	rig.Lacks(t, fresh.Output, "file")
	rig.Equal(t, fresh.Turn, 1)
	talk.Recalls("new")
	client.Refuses("check_job_status", rig.Args{"job_id": first.JobID}, "job not found")
	testenv.Eventually(t, 20*time.Second, "the old workspace is gone", func() bool {
		files, _ := filepath.Glob(serve.DataDir + "/workers/claude-1/*/work/file")
		return len(files) == 0
	})
}

func TestCopiesOfOneCreateNewAreOneJob(t *testing.T) {
	r, journal := standInRig(t)
	talk := r.Split().Gateway().Client().Talk("claude")
	r.Worker("claude")
	talk.Say("[[note old]]")
	for round := range 10 {
		note := fmt.Sprint("round-", round)
		turns := make([]rig.Turn, 16)
		var copies sync.WaitGroup
		for i := range turns {
			copies.Go(func() { turns[i] = <-talk.Go("[[note "+note+"]]", createNew, rig.Args{"request_id": note}) })
		}
		copies.Wait()
		for _, turn := range turns {
			turn.Want(t, "completed", "")
			rig.Equal(t, turn.JobID, turns[0].JobID)
		}
		journal.wantCount(note, 1)
		talk.Recalls(note)
	}
}

func TestCreateNewStopsTheJobsBeforeItEvenInABusyContext(t *testing.T) {
	r, journal := standInRig(t)
	talk := r.Serve(rig.Env{"SHIM_MAX_CONTEXT_JOBS": "2"}).Client().Talk("claude")
	running := talk.Go("[[note old]] [[wait 1m]]")
	journal.waitFor("[[note old]]")
	talk.Send("queued", noWait)
	talk.Recalls("nothing", createNew)
	(<-running).Want(t, "failed", "killed")
	journal.wantCount("queued", 0)
}

func TestCreateNewIsAWayOutOfTheStorageLimitOnlyForTheConversationThatFillsIt(t *testing.T) {
	r, _ := standInRig(t)
	client := r.Serve(rig.Env{"SHIM_MAX_STORED_MB": "1"}).Client()
	small, large := client.Talk("claude"), client.Talk("claude")
	small.Say("[[note small]]")
	large.Say(megabyteOfNoise)
	small.Send("hi", createNew).Want(t, "failed", "quota_exceeded")
	large.Say("hi", createNew)
	small.Recalls("small")
}

func TestMessagesBehindAFirstTurnShareItsFate(t *testing.T) {
	r, journal := standInRig(t)
	missing := missingRepo(r)
	client, worker := r.Split().Gateway().Client(), r.Worker("claude")
	kept, replaced, forked, begun := client.Talk("claude"), client.Talk("claude"), client.Talk("claude"), client.Talk("claude")
	kept.Say("[[note kept]]")
	replaced.Say("[[note replaced]]")
	forked.Say("[[note forked]]")
	worker.Stop()

	kept.Send("hi", createNew, missing, noWait)
	begun.Send("hi", missing, noWait)
	orphans := []rig.Turn{kept.Send("orphan", noWait), begun.Send("orphan", noWait)}
	replaced.Send("[[note first]]", createNew, noWait)
	second := replaced.Send("[[recall]]", noWait)
	forked.Send("hi", createNew, rig.Args{"fork_from": kept.Args["context_id"]}, noWait)
	worker.Start()

	for _, orphan := range orphans {
		client.Refuses("wait_for_job", rig.Args{"job_id": orphan.JobID}, "workspace_error", "was not run")
	}
	journal.wantCount("orphan", 0)
	kept.Recalls("kept")
	rig.Equal(t, client.Answer(second.JobID), "You told me: first")
	rig.Equal(t, len(client.Jobs(rig.Args{"context_id": second.ContextID, "status_filter": "all"})), 2)
	forked.Recalls("kept")
}

func TestSlowAWorkerOfTheLastReleaseLeavesCreateNewToANewerOne(t *testing.T) {
	r, journal := standInRig(t)
	client, old := r.Split().Gateway().Client(), r.Worker("claude", r.Released())
	talk := client.Talk("claude")
	talk.Say("[[note old]]")
	fresh := talk.Send("[[recall]]", createNew, noWait)
	testenv.Eventually(t, 30*time.Second, "the old worker has had the job", func() bool {
		return journal.count("[[recall]]") > 0 || strings.Contains(old.Log(), "cannot claim")
	})
	r.Worker("claude")
	old.Stop()
	rig.Equal(t, client.Answer(fresh.JobID), "You told me: nothing")
}
