package adapters_test

import (
	"testing"

	"github.com/agentshim/agentshim/tools/rig"
)

func TestClaudeCodeOffersItsModelAnHourForOneCommand(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("claude")
	r.Serve().Client().Talk("claude").Say("hello")
	rig.Contains(t, lastRequest(t, r).Body, "3600000")
}
