package adapters_test

import (
	"os"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

func othersRig(t *testing.T, change func(string) string) *rig.Rig {
	t.Parallel()
	r := rig.New(t).Split()
	example, err := os.ReadFile(testenv.Root("deploy", "agents.example.yaml"))
	testenv.Must(t, err)
	r.Env["SHIM_AGENTS_FILE"] = testenv.Dir(t) + "/agents.yaml"
	r.Env["OPENAI_MODEL"] = "scripted"
	r.Env["PATH"] += ":" + testenv.Need(t, testenv.Root(".cache", "others", "node_modules", ".bin"))
	// opencode would otherwise look for packages.
	r.Env["HTTPS_PROXY"] = "http://" + testenv.FreeAddress()
	testenv.Write(t, r.Env["SHIM_AGENTS_FILE"], change(string(example)))
	return r
}

// Qwen Code stops reading a command's output when that exits, so on a busy machine it loses the last of it.
const linger = "; sleep 0.5"

func TestTheExampleAgentsHoldAConversationAcrossWorkers(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"opencode", "qwen"} {
		t.Run(agent, func(t *testing.T) {
			r := othersRig(t, strings.Clone)
			client := r.Gateway().Client()
			first := r.Worker(agent)
			talk := client.Talk(agent)
			turn := talk.Say("/init [[note a]] [[shell echo kept > file; echo key=$OPENAI_API_KEY" + linger + "]]")
			rig.Contains(t, turn.Output, "key=agentshim-")
			got := []any{turn.ChangedFiles, turn.Usage.OutputTokens > 0, lastRequest(t, r).Key}
			rig.Equal(t, got, []any{[]string{"file"}, true, "dummy-openai-key"})
			rig.Lacks(t, turn.Output, "redacted")
			first.Stop()
			first.LoseDisk()
			r.Worker(agent, rig.Env{"SHIM_ISOLATION": "user"})
			talk.Recalls("a", rig.Args{"permission": "read"})
			rig.Contains(t, lastRequest(t, r).Body, "nobody can answer questions")
			turn = talk.Say("[[shell cat file; touch new"+linger+"]]", rig.Args{"permission": "read"})
			rig.Contains(t, turn.Output, "kept", "cannot touch")
			rig.Contains(t, client.Call("get_agent_card", rig.Args{"agent": agent}).Text, `"ready":true`)
		})
	}
}

func TestAnAgentThatCannotReloadSaysSessionLost(t *testing.T) {
	r := othersRig(t, func(example string) string {
		return strings.Replace(example, ".qwen/projects/{cwd}/chats", ".agentshim", 1)
	})
	talk := r.Gateway().Client().Talk("qwen")
	worker := r.Worker("qwen")
	talk.Say("[[note a]]")
	worker.Stop()
	r.Worker("qwen")
	talk.Send("[[recall]]").Want(t, "failed", "session_lost")
}

// Neither agent reports what the API did over ACP.
func TestTheExampleAgentsSayWhatTheAPIDidAndGoOnAfterARefusal(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"opencode", "qwen"} {
		t.Run(agent, func(t *testing.T) {
			r := othersRig(t, strings.Clone)
			talk := r.Gateway().Client().Talk(agent)
			r.Worker(agent)
			turn := talk.Say("[[note a]] [[think a plan]] [[preface Let me look.]] [[shell echo one]] [[and]] [[shell echo two]]")
			rig.Contains(t, turn.Output, "one", "two")
			rig.Lacks(t, turn.Output, "a plan", "Let me look.")
			rig.Equal(t, turn.Hint, "")
			rig.Contains(t, talk.Say("[[say half]] [[cut]]").Hint, "cut short")
			talk.Send("[[fail 404]]").Want(t, "failed", "model_error")
			talk.Send("[[note b]] [[shell "+scripted.PoisonCommand+"]]").Want(t, "failed", "model_error")
			// Qwen Code may resume without the refused call, and the API then accepts the rest of that turn.
			rig.Contains(t, talk.Say("[[recall]]").Output, "You told me: a")
			talk.Send("[[fail 401]]").Want(t, "failed", "auth_error")
		})
	}
}
