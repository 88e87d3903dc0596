package adapters_test

import (
	"os/exec"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestTheOfficialA2AClientDoesEachOperationAcrossTwoGateways(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		one := r.Split().Gateway()
		two := r.Gateway()
		r.Worker(agent)
		talk := one.Client().Talk(agent, rig.Args{"context_id": "shared"})
		for _, transport := range []string{"jsonrpc", "rest"} {
			talk.Say("[[note mcp]]", rig.Args{"create_new": true})
			script := testenv.Root("tools", "node", "a2a.js")
			cmd := exec.Command("node", script, transport, one.URL+"/agents/"+agent+"/", two.URL+"/agents/"+agent+"/")
			cmd.Env = []string{"TOKEN=" + rig.Token}
			rig.Run(t, cmd).Want(t, 0)
			talk.Recalls("mcp, a2a, old")
		}
	})
}
