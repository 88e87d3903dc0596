package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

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
	r, prompts := standInRig(t)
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
		prompts.wantCount(note, 1)
		talk.Recalls(note)
	}
}

func TestCreateNewStopsTheJobsBeforeItEvenInABusyContext(t *testing.T) {
	r, prompts := standInRig(t)
	talk := r.Serve(rig.Env{"SHIM_MAX_CONTEXT_JOBS": "2"}).Client().Talk("claude")
	running := talk.Go("[[note old]] [[wait 1m]]")
	prompts.waitFor("[[note old]]")
	talk.Send("queued", noWait)
	talk.Recalls("nothing", createNew)
	(<-running).Want(t, "failed", "killed")
	prompts.wantCount("queued", 0)
}

func TestCreateNewIsAWayOutOfTheStorageLimitOnlyForTheConversationThatFillsIt(t *testing.T) {
	r, _ := standInRig(t)
	client := r.Serve(rig.Env{"SHIM_MAX_STORED_MB": "1"}).Client()
	small := client.Talk("claude")
	large := client.Talk("claude")
	small.Say("[[note small]]")
	large.Say(megabyteOfNoise)
	small.Send("hi", createNew).Want(t, "failed", "quota_exceeded")
	large.Say("hi", createNew)
	small.Recalls("small")
}

func TestMessagesBehindAFirstTurnShareItsFate(t *testing.T) {
	r, prompts := standInRig(t)
	missing := missingRepo(r)
	client := r.Split().Gateway().Client()
	worker := r.Worker("claude")
	kept := client.Talk("claude")
	replaced := client.Talk("claude")
	forked := client.Talk("claude")
	begun := client.Talk("claude")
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
	prompts.wantCount("orphan", 0)
	kept.Recalls("kept")
	rig.Equal(t, client.Answer(second.JobID), "You told me: first")
	rig.Equal(t, len(client.Jobs(rig.Args{"context_id": second.ContextID, "status_filter": "all"})), 2)
	forked.Recalls("kept")
}

func TestSlowAWorkerOfTheLastReleaseLeavesCreateNewToANewerOne(t *testing.T) {
	r, prompts := standInRig(t)
	client := r.Split().Gateway().Client()
	old := r.Worker("claude", r.Released())
	talk := client.Talk("claude")
	talk.Say("[[note old]]")
	fresh := talk.Send("[[recall]]", createNew, noWait)
	testenv.Eventually(t, 30*time.Second, "the old worker has had the job", func() bool {
		return prompts.count("[[recall]]") > 0 || strings.Contains(old.Log(), "cannot claim")
	})
	r.Worker("claude")
	old.Stop()
	rig.Equal(t, client.Answer(fresh.JobID), "You told me: nothing")
}

func TestATurnThatAFailedCreateNewStoppedKeepsItsWork(t *testing.T) {
	r, _ := standInRig(t)
	missing := missingRepo(r)
	talk := r.Serve().Client().Talk("claude")
	written := filepath.Join(testenv.Dir(t), "written")
	running := talk.Go("[[note kept]] [[shell echo kept > file; touch " + written + "]] [[wait 1m]]")
	testenv.Eventually(t, 30*time.Second, "the turn has written its file", func() bool {
		_, err := os.Stat(written)
		return err == nil
	})
	talk.Send("hi", createNew, missing).Want(t, "failed", "workspace_error")
	(<-running).Want(t, "failed", "killed")
	talk.Recalls("kept")
	rig.Contains(t, talk.Say("[[shell cat file]]").Output, "kept")
}

func TestCreateNewAndItsRetriesThroughA2A(t *testing.T) {
	r, prompts := standInRig(t)
	missing := missingRepo(r)
	serve := r.Serve()
	talk := serve.Client().Talk("claude", rig.Args{"context_id": "shared"})
	sendMessage := func(id, text string, metadata rig.Args) a2a.Task {
		message := rig.Args{"messageId": id, "role": "ROLE_USER", "contextId": "shared", "parts": []rig.Args{{"text": text}}}
		request, _ := json.Marshal(rig.Args{"message": with(message, rig.Args{"metadata": metadata})})
		url := serve.URL + "/agents/claude/message:send?A2A-Version=1.0"
		_, body := read(t, send(t, http.MethodPost, url, string(request), asOwner))
		var response struct{ Task a2a.Task }
		if err := json.Unmarshal([]byte(body), &response); err != nil {
			t.Errorf("the response is %s: %v", body, err)
		}
		return response.Task
	}
	talk.Say("[[note old]]")
	rig.Equal(t, sendMessage("refused", "hi", with(createNew, missing)).Status.State, a2a.TaskStateFailed)
	talk.Recalls("old")

	tasks := make([]a2a.Task, 8)
	var copies sync.WaitGroup
	for i := range tasks {
		copies.Go(func() { tasks[i] = sendMessage("anew", "[[note new]]", createNew) })
	}
	copies.Wait()
	talk.Say("[[note later]]")
	lateRetry := sendMessage("anew", "[[note new]]", createNew)
	for _, task := range tasks {
		rig.Equal(t, task.Status.State, a2a.TaskStateCompleted)
		rig.Equal(t, task.ID, lateRetry.ID)
	}
	prompts.wantCount("[[note new]]", 1)
	talk.Recalls("new, later")
}

func TestAForkThatBeginsNoConversationLeavesNoCopy(t *testing.T) {
	r, _ := standInRig(t)
	client := r.Split().Gateway().Client()
	worker := r.Worker("claude")
	source := client.Talk("claude")
	target := client.Talk("claude")
	source.Say("[[shell head -c 1000000 /dev/urandom > noise]]")
	target.Say("[[note kept]]")
	stream := bytesStream(t, r)
	stored := func() uint64 {
		info, err := stream.Info(t.Context())
		testenv.Must(t, err)
		return info.State.Bytes
	}
	before := stored()
	wantNoCopy := func(fork string) {
		t.Helper()
		testenv.Eventually(t, 15*time.Second, "the copy of "+fork+" is gone", func() bool { return stored() < before+500_000 })
	}
	fork := rig.Args{"fork_from": source.Args["context_id"]}

	client.Refuses("send_message", with(with(target.Args, fork), rig.Args{"text": "hi"}), "a fork is a new context")
	wantNoCopy("a refused fork")
	worker.Stop()
	client.Call("kill_job", rig.Args{"job_id": target.Send("hi", createNew, fork, noWait).JobID})
	wantNoCopy("a fork that did not begin")
	worker.Start()
	target.Recalls("kept")
}
