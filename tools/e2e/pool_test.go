package e2e_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func waitForProcesses(t *testing.T, s *rig.Service, count int) {
	t.Helper()
	testenv.Eventually(t, 20*time.Second, "the number of CLIs is right", func() bool { return len(s.Reapers()) == count })
}

func TestAnIdleProcessClosesAndTheConversationGoesOn(t *testing.T) {
	r, _ := standInRig(t)
	serve := r.Serve(rig.Env{"SHIM_IDLE_S": "0.3"})
	talk := serve.Client().Talk("claude")
	talk.Say("[[note a]] [[shell echo kept > file]]")
	waitForProcesses(t, serve, 0)
	talk.Recalls("a")
	rig.Contains(t, talk.Say("[[shell cat file]]").Output, "kept")
}

func TestTheLeastRecentlyUsedProcessClosesWhenMemoryIsShort(t *testing.T) {
	r, _ := standInRig(t)
	// Room for two idle processes, and for one of them beside one that is starting, but no more.
	serve := r.Serve(rig.Env{"SHIM_MEMORY_MB": "280", "STANDIN_MEMORY_MB": "100"})
	client := serve.Client()
	oldest := client.Talk("claude")
	oldest.Say("[[note a]]")
	waitForProcesses(t, serve, 1)
	first := serve.Reapers()[0]
	client.Talk("claude").Say("second")
	waitForProcesses(t, serve, 2)
	both := serve.Reapers()
	client.Talk("claude").Say("third")
	now := serve.Reapers()
	if kept := slices.DeleteFunc(both, func(pid int) bool { return !slices.Contains(now, pid) }); len(kept) != 1 || kept[0] == first {
		t.Errorf("of the first two processes %v are left, want only the second", kept)
	}
	oldest.Recalls("a")
}

func TestASpareServesOneNewContextAndGoesWhenTheInstructionsChange(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("claude")
	dir := testenv.Dir(t)
	testenv.Write(t, filepath.Join(dir, "CLAUDE.md"), "old-instructions")
	serve := r.Serve(rig.Env{"SHIM_SPARES": "1", "SHIM_WORKDIR": dir, "SHIM_LOG_LEVEL": "debug", "SHIM_PERMISSION": "full"})
	waitForSpare := func(number int) {
		testenv.Eventually(t, 30*time.Second, "a spare is ready", func() bool {
			return strings.Count(serve.Log(), "spare ready") == number
		})
		waitForProcesses(t, serve, number)
	}
	waitForSpare(1)
	spare := serve.Reapers()[0]
	reaper := serve.Client().Talk("claude").Say("[[note a]] [[shell awk '/^PPid/ {print $2}' /proc/$PPID/status]]").Output
	if want := "ok\n" + strconv.Itoa(spare); reaper != want {
		t.Errorf("the turn ran under %q, want the spare %q", reaper, want)
	}

	waitForSpare(2)
	testenv.Write(t, filepath.Join(dir, "CLAUDE.md"), "new-instructions")
	serve.Client().Talk("claude").Recalls("nothing")
	rig.Contains(t, r.Model.Requests("[[recall]]")[0].Body, "new-instructions")
}

func TestAFullHolderLetsAnotherWorkerRestoreTheContext(t *testing.T) {
	r, prompts := standInRig(t)
	client := r.Split().Gateway().Client()
	r.Worker("claude", rig.Env{"SHIM_MAX_TURNS": "1"})
	talk := client.Talk("claude")
	talk.Say("[[note a]]")
	client.Talk("claude").Send("[[wait 1m]]", noWait)
	prompts.waitFor("[[wait 1m]]")
	r.Worker("claude")
	talk.Recalls("a", rig.Args{"wait_s": 20})
}

func TestAFolderOfTheUsersIsCheckedAndFixedForTheContextsLife(t *testing.T) {
	r, _ := standInRig(t)
	root := testenv.Dir(t)
	outside := testenv.Dir(t)
	testenv.Write(t, filepath.Join(root, "a b", "file"), "mine")
	testenv.Must(t, os.Symlink(outside, filepath.Join(root, "link")))
	client := r.Serve(rig.Env{"SHIM_WORKDIR": root}).Client()
	for _, dir := range []string{outside, "..", "link", "a b/../../x", "missing", "a b/file", root + "x"} {
		client.Talk("claude").Send("hi", rig.Args{"working_directory": dir}).Want(t, "failed", "workspace_error")
	}
	rig.Contains(t, client.Talk("claude").Say("[[shell pwd]]").Output+"\n", root+"\n")

	talk := client.Talk("claude")
	talk.Say("hi", rig.Args{"working_directory": "a b"})
	rig.Contains(t, talk.Say("[[shell cat file]]").Output, "mine")
	talk.Say("hi", rig.Args{"working_directory": root + "/a b/"})
	talk.Send("hi", rig.Args{"working_directory": root}).Want(t, "failed", "workspace_error")
	client.Call("reset_session", rig.Args{"context_id": talk.Args["context_id"]})
	if _, err := os.Stat(filepath.Join(root, "a b", "file")); err != nil {
		t.Errorf("a reset touched the user's folder: %v", err)
	}
}

func TestContextsAreWalledOffFromEachOther(t *testing.T) {
	r, _ := standInRig(t)
	r.Split().Env["STANDIN_JOURNAL"] = ""
	client := r.Gateway().Client()
	for isolation, wantReached := range map[string]bool{"context": false, "user": true} {
		worker := r.Worker("claude", rig.Env{"SHIM_ISOLATION": isolation})
		victim := strings.TrimPrefix(client.Talk("claude").Say("[[shell echo x > file; pwd]]").Output, "ok\n")
		for _, command := range []string{
			"cat " + victim + "/file", "touch " + victim + "/new", "ls " + victim + "/../home", "kill -0 " + strconv.Itoa(worker.PID()),
		} {
			output := client.Talk("claude").Say("[[shell " + command + " && echo reached]]").Output
			if strings.HasSuffix(output, "reached") != wantReached {
				t.Errorf("under %s, %s gave %q", isolation, command, output)
			}
		}
		worker.Stop()
	}
}
