package adapters_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// crossOver holds a conversation that begins under one set of variables and goes on under another.
func crossOver(t *testing.T, r *rig.Rig, agent string, before, after rig.Env, losesFolders bool) {
	serve := r.Serve(before)
	talk := serve.Client().Talk(agent, full)
	talk.Say("[[note a]] [[shell echo before | tr a-z A-Z | tee log]]")
	talk.Say("[[note b]]")
	serve.Stop()
	if losesFolders {
		testenv.Must(t, os.RemoveAll(filepath.Join(serve.DataDir, "workers", agent+"-1", contextFolder(t, serve, agent))))
	}

	talk = talk.Via(r.Serve(after).Client())
	turn := talk.Say("[[note c]] [[shell echo after | tr a-z A-Z >> log; cat log]]")
	rig.Contains(t, turn.Output, "BEFORE\nAFTER")
	rig.Equal(t, turn.Hint, "")
	// Another permission means another process, which reads what both versions have written.
	talk.Recalls("a, b, c", rig.Args{"permission": "read"})
	results := lastRequest(t, r).Results
	if len(results) != 2 || !strings.Contains(results[0], "BEFORE") || !strings.Contains(results[1], "AFTER") {
		t.Errorf("the model was given the tool results %q", results)
	}
}

func TestAConversationCrossesFromThePreviousCLIToTheNewest(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		crossOver(t, r, agent, r.PreviousCLIs(), r.NewestCLIs(), false)
	})
}

func TestSlowAConversationOfTheLastReleaseGoesOn(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		r.UncheckedUsage() // the released binary does not count all usage
		crossOver(t, r, agent, r.PreviousCLIs().With(r.Released()), r.NewestCLIs(), r.Env["SHIM_ISOLATION"] == "context")
	})
}

// disguise puts a script before the real CLI. The function that it returns changes the version that
// the script gives, and whether it first empties every transcript, as a version gone wrong might.
func disguise(t *testing.T, r *rig.Rig, agent string) (become func(version string, wipes bool)) {
	program := filepath.Join(testenv.Dir(t), agent)
	r.Env["SHIM_"+strings.ToUpper(agent)+"_BIN"] = program
	return func(version string, wipes bool) {
		script := "#!/bin/sh\n"
		if version != "" {
			script += fmt.Sprintf("if [ \"$1\" = --version ]; then echo %s; exit; fi\n", version)
		}
		if wipes {
			script += fmt.Sprintf("find %s/workers -name '*.jsonl' -exec truncate -s 0 {} +\n", r.DataDir())
		}
		script += fmt.Sprintf("exec %s \"$@\"\n", filepath.Join(rig.CLIDir(t), agent))
		// A shell writes the script. If this process did, other tests' children could inherit the open file and keep it from running.
		rig.Shell(t, "sh", "-c", `printf %s "$1" > "$0.new" && chmod +x "$0.new" && mv "$0.new" "$0"`, program, script)
	}
}

func TestAnUntestedVersionThatCannotResumeIsNamedAndDamagesNothing(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		become := disguise(t, r, agent)
		become("", false)
		client := r.Serve().Client()
		talk := client.Talk(agent, full)

		// The first turn is stopped after some work, which still leaves a conversation that could be lost.
		asked := func() bool { return len(r.Model.Requests("[[note a]]")) > 0 && len(lastRequest(t, r).Fresh) == 1 }
		first := talk.Send("[[note a]] [[shell echo work]] [[wait 1h]]", rig.Args{"wait_s": 0})
		testenv.Eventually(t, time.Minute, "the tool has run", asked)
		client.Call("kill_job", rig.Args{"job_id": first.JobID})

		become("99.1.0", true)
		turn := talk.Send("[[recall]]")
		turn.Want(t, "failed", "session_lost")
		rig.Contains(t, turn.RawError, "likely cause", "99.1.0", "npm install")
		rig.Lacks(t, turn.RawError, "create_new")

		become("99.2.0", false)
		rig.Equal(t, talk.Recalls("a").Hint, "")
	})
}
