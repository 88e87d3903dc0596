// Package e2e_test tests agentshim from outside, as processes on real Redis and NATS servers.
// Tests of a CLI's own behaviour are in ../adapters; where the CLI does not matter, a stand-in saves time.
package e2e_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestMainJobOnServe(t *testing.T) {
	t.Parallel()
	for _, agent := range config.BuiltInAgents() {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).Only(agent)
			serve := r.Serve()
			mainJob(t, r, agent, serve, serve.DataDir, func() {
				serve.Stop()
				serve.Start()
			})
		})
	}
}

func TestMainJobOnSplitServices(t *testing.T) {
	t.Parallel()
	for _, agent := range config.BuiltInAgents() {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).Split()
			gateway := r.Gateway()
			worker := r.Worker(agent)
			mainJob(t, r, agent, gateway, worker.DataDir, func() {
				for _, server := range []*testenv.Server{gateway.Server, worker.Server, r.Redis, r.NATS} {
					server.Kill()
				}
				worker.LoseDisk()
				r.Redis.Start()
				r.NATS.Start()
				gateway.Start()
				r.Worker(agent) // on another disk, under another path
			})
		})
	}
}

// mainJob goes through the official TypeScript SDK's client.
func mainJob(t *testing.T, r *rig.Rig, agent string, gateway *rig.Service, dataDir string, restartEverything func()) {
	client := gateway.TypeScriptClient("")
	talk := client.Talk(agent)
	const prompt = "[[note red]] [[shell pwd | sed 's/^/cwd=/'; echo first-result > one.txt; cat one.txt]]"
	first := talk.Say(prompt, rig.Args{"permission": "full"})
	workspace := regexp.MustCompile(`cwd=(\S+)`).FindStringSubmatch(first.Output)
	if workspace == nil || !strings.HasPrefix(workspace[1], dataDir) {
		t.Fatalf("the command did not run in a folder of the context's: %q", first.Output)
	}
	second := talk.Say("[[note green]] [[write two.txt x]] [[shell touch three.txt]] [[recall]]", rig.Args{"permission": "read"})
	if second.Output != "You told me: red, green" || second.SessionID != first.SessionID {
		t.Errorf("the second turn is %+v", second)
	}
	talk.Say("[[write four.txt x]]", rig.Args{"permission": "edit"})
	if files, _ := filepath.Glob(filepath.Join(workspace[1], "*.txt")); len(files) != 2 || filepath.Base(files[0]) != "four.txt" {
		t.Errorf("after full, read and edit the workspace holds %v, want four.txt and one.txt", files)
	}
	client.Talk(agent).Recalls("nothing")

	restartEverything()
	last := talk.Say("[[recall]] [[read one.txt]] the last turn")
	if last.Output != "You told me: red, green" || last.SessionID != first.SessionID || last.Turn != 4 {
		t.Errorf("after the restart the turn is %+v", last)
	}
	requests := r.Model.Requests("the last turn")
	results := requests[len(requests)-1].Results
	if len(results) != 5 || strings.Count(strings.Join(results, ""), "cwd=/") != 1 || !strings.Contains(results[4], "first-result") {
		t.Errorf("five tool calls have the results %q", results)
	}
}
