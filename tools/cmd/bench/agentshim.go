package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// Gemini CLI's default model costs a second request for each prompt, so every contender names this one instead.
const geminiModel = "gemini-2.5-pro"

// The tables use these names for the two ways to run agentshim.
const (
	serveName = "serve"
	splitName = "gateway and worker"
)

// realCLIRig returns a rig with one agent's real CLI.
func realCLIRig(t testenv.T, agent string) *rig.Rig {
	r := rig.New(t).Only(agent)
	r.Model.Forget = true
	r.Env["SHIM_GEMINI_MODEL"] = geminiModel
	return r
}

// deployment is one running agentshim, which is either `serve` or a gateway with a worker.
type deployment struct {
	name    string
	gateway *rig.Service
}

// startDeployments starts agentshim in both ways, with the stand-in in place of a CLI.
func startDeployments(t testenv.T, env rig.Env) []deployment {
	split := rig.New(t).StandIn().Split()
	split.Worker("claude", env)
	return []deployment{
		{name: serveName, gateway: rig.New(t).StandIn().Serve(env)},
		{name: splitName, gateway: split.Gateway(env)},
	}
}

func stopAll(services ...*rig.Service) {
	for _, service := range services {
		service.Stop()
	}
}

// withSpare makes a worker keep one spare CLI, and log when that is ready.
var withSpare = rig.Env{"SHIM_SPARES": "1", "SHIM_PERMISSION": "edit", "SHIM_LOG_LEVEL": "debug"}

// shimClient begins conversations with one agent through agentshim.
type shimClient struct {
	t       testenv.T
	agent   string
	gateway *rig.Service
	// spareWorker, if set, is a worker that runs withSpare. Each conversation then waits until a spare is ready.
	spareWorker *rig.Service
	sparesTaken int
}

func newShimClient(t testenv.T, agent string, gateway *rig.Service) *shimClient {
	return &shimClient{t: t, agent: agent, gateway: gateway}
}

// sendMessages begins a conversation that uses send_message.
func (c *shimClient) sendMessages() conversation {
	c.waitForSpare()
	id := uuid.NewString()
	return conversation{
		say: func(prompt string) string { return postTurn(c.t, c.gateway, c.agent, id, prompt) },
		end: func() { postTool(c.t, c.gateway, "reset_session", object{"context_id": id}) },
	}
}

// ask begins a conversation of one turn that uses the agent's ask tool.
func (c *shimClient) ask() conversation {
	c.waitForSpare()
	return conversation{
		say: func(prompt string) string {
			return postTool(c.t, c.gateway, "ask_"+c.agent, object{"prompt": prompt, "background": false})
		},
		end: func() {},
	}
}

func (c *shimClient) waitForSpare() {
	if c.spareWorker == nil {
		return
	}
	c.sparesTaken++
	testenv.Eventually(c.t, time.Minute, "a spare is ready", func() bool {
		return strings.Count(c.spareWorker.Log(), "spare ready") >= c.sparesTaken
	})
}

// metrics is the address at which one process serves its Prometheus metrics.
type metrics struct{ address string }

func newMetrics() metrics { return metrics{address: testenv.FreeAddress()} }

// env returns the setting that makes a process serve its metrics at this address.
func (m metrics) env() rig.Env { return rig.Env{"SHIM_METRICS_LISTEN": m.address} }

// read returns the current value of a series, or 0 if the series does not exist yet.
func (m metrics) read(series string) float64 {
	_, rest, _ := strings.Cut(rig.Get("http://"+m.address+"/metrics"), "\n"+series+" ")
	var value float64
	_, _ = fmt.Sscan(rest, &value)
	return value
}

func (m metrics) residentMiB() float64 { return m.read("process_resident_memory_bytes") / (1 << 20) }
