package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

var failWithWorker = rig.Args{"on_worker_lost": "fail"}

// waitForSaved waits until read_file shows that text, which a step of the running turn has to store.
func waitForSaved(talk *rig.Conversation, path, text string) {
	talk.Client.T.Helper()
	file := rig.Args{"context_id": talk.Args["context_id"], "path": path}
	testenv.Eventually(talk.Client.T, 30*time.Second, path+" is saved", func() bool {
		reply := talk.Client.Call("read_file", file)
		return !reply.IsError && strings.Contains(reply.Text, text)
	})
}

func diffOfJob(client *rig.Client, jobID string) string {
	return client.ReadAll("read_job", rig.Args{"job_id": jobID, "part": "diff"})
}

func waitForDiff(client *rig.Client, jobID, text string) {
	client.T.Helper()
	testenv.Eventually(client.T, 30*time.Second, "the diff has "+text, func() bool {
		return strings.Contains(client.Call("read_job", rig.Args{"job_id": jobID, "part": "diff"}).Text, text)
	})
}

func TestAOneShotJobGoesOnElsewhereAndEndsAtItsThirdCrash(t *testing.T) {
	r, prompts := standInRig(t)
	origin := testenv.Dir(t)
	testenv.Commit(t, origin, map[string]string{"a.txt": "one\n"})
	r.Split().Env["SHIM_ALLOWED_REPOS"] = "file://" + origin
	client := r.Gateway().Client()
	worker := r.Worker("claude")
	crash := func() {
		worker.Kill()
		worker.LoseDisk()
		worker.Start()
	}

	effects := rig.NewEffects(t)
	effects.Hold(2)
	jobID := client.Ask("claude", effects.Steps(1, 1)+"[[wait 1s]]"+effects.Steps(2, 3), rig.Args{"repo": "file://" + origin})
	waitForDiff(client, jobID, "+1")
	effects.WaitFor(2)
	crash()
	turn := client.Outcome(jobID)
	turn.Want(t, "completed", "")
	rig.Equal(t, []any{turn.Resumed, turn.ChangedFiles}, []any{1, []string{rig.StepsFile}})
	rig.Contains(t, diffOfJob(client, jobID), "@@\n+1\n+2\n+3\n")
	rig.Equal(t, effects.Seen(), rig.UpTo(3, 2))
	prompts.wantCount("may have run", 1)

	doomed := client.Ask("claude", "[[shell echo kept > file]] [[wait 1m]]")
	waitForDiff(client, doomed, "+kept")
	for resumed := range 3 {
		testenv.Eventually(t, 30*time.Second, "the turn runs", func() bool { return client.Status(doomed).Resumed == resumed })
		crash()
	}
	client.Outcome(doomed).Want(t, "failed", "worker_lost: 3 workers vanished")
	rig.Contains(t, diffOfJob(client, doomed), "+kept")
	rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": doomed, "part": "events"}), "echo kept")
}

func TestAfterACrashAUsersFolderIsKeptAsItIsAndGoneOnInOnlyAtTheSameCommit(t *testing.T) {
	r, prompts := standInRig(t)
	dir := testenv.Dir(t)
	testenv.Commit(t, dir, map[string]string{"a.txt": "one\n"})
	testenv.Write(t, filepath.Join(dir, "mine"), "not the agent's\n")
	serve := r.Serve(rig.Env{"SHIM_WORKDIR": dir})
	talk := serve.Client().Talk("claude")
	// The second command changes a file and hangs, unless it finds that it has run before.
	const script = "[[shell echo two >> a.txt]] [[wait 1s]] [[shell test -e cut || { echo off > cut; sleep 60; }]]"
	crashInCommand := func(meanwhile func()) string {
		jobID := talk.Send(script, noWait).JobID
		waitForDiff(talk.Client, jobID, "+two")
		testenv.Eventually(t, 10*time.Second, "the command runs", func() bool {
			_, err := os.Stat(filepath.Join(dir, "cut"))
			return err == nil
		})
		time.Sleep(200 * time.Millisecond) // Nothing holds a call back until it is stored.
		serve.Kill()
		meanwhile()
		serve.Start()
		talk = talk.Via(serve.Client())
		return jobID
	}

	jobID := crashInCommand(func() {})
	turn := talk.Client.Outcome(jobID)
	turn.Want(t, "completed", "")
	rig.Equal(t, turn.ChangedFiles, []string{"a.txt", "cut"})
	rig.Contains(t, diffOfJob(talk.Client, jobID), " one\n+two\ndiff", "+off")
	prompts.wantCount("as they left them", 1)

	testenv.Must(t, os.Remove(filepath.Join(dir, "cut")))
	jobID = crashInCommand(func() { testenv.Commit(t, dir, map[string]string{"b.txt": "the user's\n"}) })
	talk.Client.Outcome(jobID).Want(t, "failed", "worker_lost")
	rig.Contains(t, talk.Client.Status(jobID).Error, "another commit")
	talk.Say("go on")
	prompts.wantCount("Your last turn was interrupted", 1)
}

func TestACopysTurnOutlivesARestartAndCanBeApplied(t *testing.T) {
	r, _ := standInRig(t)
	dir := testenv.Dir(t)
	testenv.Commit(t, dir, map[string]string{"a.txt": "one\n"})
	testenv.Write(t, filepath.Join(dir, "a.txt"), "one\nuncommitted\n")
	serve := r.Serve(rig.Env{"SHIM_WORKDIR": dir})
	talk := serve.Client().Talk("claude", rig.Args{"isolate": true})
	talk.Say("[[shell echo first >> a.txt]]")
	jobID := talk.Send("[[shell echo second >> a.txt]] [[wait 2s]] [[shell echo third >> a.txt]]", noWait).JobID
	waitForSaved(talk, "a.txt", "second")
	serve.Kill()
	serve.Start()

	client := serve.Client()
	client.Outcome(jobID).Want(t, "completed", "")
	rig.Contains(t, diffOfJob(client, jobID), " first\n+second\n+third\n")
	client.Decode("apply_changes", rig.Args{"job_id": jobID}, new(any))
	applied, err := os.ReadFile(filepath.Join(dir, "a.txt"))
	testenv.Must(t, err)
	rig.Equal(t, string(applied), "one\nuncommitted\nfirst\nsecond\nthird\n")
}
