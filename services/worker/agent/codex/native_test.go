package codex

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/agenttest"
)

const (
	parentID    = "01a2e0d0-0000-7000-8000-000000000000"
	rolloutName = "2027/01/04/rollout-2027-01-04T13-18-27-%s.jsonl"
)

func forkHeader(of string) string {
	return `{"ordinal":6,"type":"session_meta","payload":{"model_provider":"DROPPED","dynamic_tools":["DROPPED"],` +
		`"history_base":{"thread_id":"` + of + `","end_ordinal_exclusive":6}}}` + "\n"
}

func TestOnlyTheConversationReachesTheUsersCLI(t *testing.T) {
	parent := `{"ordinal":0,"type":"session_meta","payload":{"cwd":"/DROPPED"}}
{"ordinal":1,"type":"response_item","payload":{"role":"developer","content":"DROPPED"}}
{"ordinal":2,"type":"turn_context","payload":{"sandbox_policy":"DROPPED"}}
{"ordinal":3,"type":"event_msg","payload":{"type":"thread_settings_applied","thread_settings":"DROPPED"}}
{"ordinal":4,"type":"response_item","payload":{"role":"user","content":"KEPT1"}}
{"ordinal":5,"type":"event_msg","payload":{"type":"item_completed","thread_id":"DROPPED","item":"KEPT2"}}
{"ordinal":6,"type":"response_item","payload":{"role":"user","content":"DROPPED, since the fork came before"}}`
	fork := forkHeader(parentID) + `{"ordinal":7,"type":"world_state","payload":{"approved_command_prefixes":"DROPPED"}}
{"ordinal":8,"type":"compacted","payload":{"resume_metadata":"DROPPED",` +
		`"replacement_history":[{"role":"developer","tools":"DROPPED"},{"role":"user","content":"KEPT3"}]}}`
	got := agenttest.RunNative(t, agenttest.NativeCase{CLI: Adapter{}, Variable: "CODEX_HOME", Kept: 3, Files: map[string]string{
		fmt.Sprintf(rolloutName, parentID):           parent,
		fmt.Sprintf(rolloutName, agenttest.StoredID): fork,
	}})
	for i, line := range strings.Split(strings.TrimSpace(got), "\n") {
		if !strings.HasPrefix(line, fmt.Sprintf(`{"ordinal":%d,`, i)) {
			t.Errorf("line %d is %s", i, line)
		}
	}
	if !strings.Contains(got, `"model_provider":"openai"`) {
		t.Errorf("the thread lacks the user's provider:\n%s", got)
	}
}

func TestAForkOfItselfOrOfNothingIsRefused(t *testing.T) {
	for of, cause := range map[string]string{agenttest.StoredID: "in a row", "*": "no valid thread", parentID: "is missing"} {
		stored := fstest.MapFS{fmt.Sprintf(rolloutName, agenttest.StoredID): {Data: []byte(forkHeader(of))}}
		_, err := Adapter{}.AddSession(agent.Host{UserHome: t.TempDir()}, stored, agenttest.StoredID, "/work")
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("a fork of %s gave %v, want %q", of, err, cause)
		}
	}
}
