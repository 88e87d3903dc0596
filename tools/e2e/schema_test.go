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

	id := talk.Send(prompt, noWait).JobID
	testenv.Eventually(t, 30*time.Second, "the agent has answered", func() bool {
		return strings.Contains(client.Call("read_job", rig.Args{"job_id": id, "part": "events"}).Text, "}}}")
	})
	rig.Contains(t, client.Call("kill_job", rig.Args{"job_id": id}).Text, "killed by user")
	talk.Say("[[say 1]]")
	rig.Contains(t, talk.Send("hello", rig.Args{"output_schema": "{}"}).RawError, "schema_mismatch")
}
