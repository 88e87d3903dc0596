package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestASchemaThatIsSlowToCheckHoldsUpNoStop(t *testing.T) {
	t.Parallel()
	client := rig.New(t).StandIn().Serve().Client()
	// Each level is checked twice over, and the anchor keeps a result from being used again.
	const branch = `{"properties": {"a": {"$dynamicRef": "#/$defs/node"}}}`
	const doubling = `{"$ref": "#/$defs/node", "$defs": {"node": {"$dynamicAnchor": "n", "allOf": [%s, %[1]s]}}}`
	slow := json.RawMessage(fmt.Sprintf(doubling, branch))
	prompt := "[[say " + strings.Repeat(`{"a":`, 50) + "1" + strings.Repeat("}", 50) + "]]"
	talk := client.Talk("claude", rig.Args{"output_schema": slow, "wait_s": 60})

	talk.Send(prompt, rig.Args{"timeout_s": 2}).Want(t, "timeout", "timeout")

	beginCheck := func() rig.Args {
		checked := rig.Args{"job_id": talk.Send(prompt, noWait).JobID}
		testenv.Eventually(t, 30*time.Second, "the agent has answered", func() bool {
			return strings.Contains(client.Call("read_job", with(checked, rig.Args{"part": "events"})).Text, "}}}")
		})
		return checked
	}
	rig.Contains(t, client.Call("kill_job", beginCheck()).Text, "killed by user")

	checked := beginCheck()
	asked := time.Now()
	wantRemoved(t, client.Talk("claude", rig.Args{"context_id": talk.Args["context_id"]}))
	// Left alone, the check would give up after 10 s.
	if took := time.Since(asked); took > 8*time.Second {
		t.Errorf("the reset waited %v for the check", took)
	}
	client.Refuses("wait_for_job", checked, "the context was reset")

	talk.Say("[[say 1]]")
	rig.Contains(t, talk.Send("hello", rig.Args{"output_schema": "{}"}).RawError, "schema_mismatch")
}
