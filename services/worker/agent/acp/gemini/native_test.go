package gemini

import (
	"testing"

	"github.com/agentshim/agentshim/services/worker/agent/agenttest"
)

func TestOnlyTheConversationReachesTheUsersCLI(t *testing.T) {
	header := `{"sessionId":"` + agenttest.StoredID + `","projectHash":"DROPPED","directories":["/DROPPED"]}` + "\n"
	transcript := header + `{"id":"1","type":"user","content":"KEPT1"}
{"id":"2","type":"gemini","content":"KEPT2"}
{"$set":{"directories":["/DROPPED"]}}
{"id":"3","type":"user","content":"DROPPED by the rewind"}
{"$rewindTo":"3"}`
	agenttest.RunNative(t, agenttest.NativeCase{CLI: Adapter{}, Variable: "GEMINI_CLI_HOME", Kept: 2, Files: map[string]string{
		"session-2027-01-04T13-18-01a2e0d9.jsonl": transcript,
		"session-2027-01-04T13-19-01a2e0d9.jsonl": header, // Each start of the CLI leaves such a stub.
	}})
}
