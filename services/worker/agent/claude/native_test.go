package claude

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/services/worker/agent/agenttest"
)

func TestOnlyTheConversationReachesTheUsersCLI(t *testing.T) {
	transcript := strings.ReplaceAll(`{"type":"permission-mode","permissionMode":"DROPPED"}
{"type":"worktree-state","worktreeSession":{"worktreePath":"/DROPPED"}}
{"type":"file-history-snapshot","snapshot":{"trackedFileBackups":{"/DROPPED":{}}}}
{"parentUuid":null,"type":"user","message":{"content":"KEPT1"},"uuid":"a","permissionMode":"DROPPED","cwd":"/DROPPED"}
{"parentUuid":"a","type":"attachment","attachment":{"type":"hook_deferred_tool","Type":"file","toolName":"DROPPED"},"uuid":"b"}
{"parentUuid":"b","type":"attachment","attachment":{"type":"queued_command","prompt":"KEPT2"},"uuid":"c"}
{"parentUuid":"c","type":"assistant","message":{"content":[{"type":"tool_use","id":"1","name":"CronCreate"}]},"uuid":"d"}
{"parentUuid":"d","type":"user","message":{"content":[{"tool_use_id":"1"}]},"toolUseResult":{"id":"DROPPED"},"uuid":"e"}
{"parentUuid":"e","type":"assistant","message":{"content":[{"type":"tool_use","id":"2","name":"Bash"}]},"uuid":"f"}
{"parentUuid":"f","type":"user","message":{"content":[{"tool_use_id":"2","content":"in /DROPPED/ID/tool-results/out.txt"}]},`+
		`"toolUseResult":{"stdout":"KEPT3"},"uuid":"g"}
{"parentUuid":null,"logicalParentUuid":"g","type":"system","subtype":"compact_boundary","content":"KEPT4","uuid":"h"}
{"type":"last-prompt","lastPrompt":"KEPT5","sessionId":"DROPPED"}
{"parentUuid":"h","type":"assistant","message":{"content":"DROPPED as it is cut`, "ID", agenttest.StoredID)
	got := agenttest.RunNative(t, agenttest.NativeCase{CLI: Adapter{}, Variable: "CLAUDE_CONFIG_DIR", Kept: 5, Files: map[string]string{
		agenttest.StoredID + ".jsonl":                transcript,
		agenttest.StoredID + "/tool-results/out.txt": "a long output",
	}})
	if !strings.Contains(got, `{"parentUuid":"a","type":"attachment","attachment":`+removedAttachment+`,"uuid":"b"`) {
		t.Errorf("the chain of rows is broken in:\n%s", got)
	}
	cited := regexp.MustCompile(`"in ([^"]+)"`).FindStringSubmatch(got)[1]
	if output, err := os.ReadFile(cited); string(output) != "a long output" {
		t.Errorf("the cited output is %q (%v)", output, err)
	}
}
