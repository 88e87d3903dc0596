package unattended_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

func bestOf(client *rig.Client, args rig.Args) api.BestOfResult {
	var result api.BestOfResult
	client.Decode("best_of", args, &result)
	return result
}

func agentsOf(result api.BestOfResult) []string {
	var agents []string
	for _, attempt := range result.Attempts {
		agents = append(agents, attempt.Agent+" "+attempt.State)
	}
	return agents
}

// byAgent returns a step in which each CLI runs a command of its own.
func byAgent(claude, codex, gemini string) string {
	return `[[shell case "$CLAUDECODE/$GEMINI_CLI" in 1/*) ` + claude + ";; */1) " + gemini + ";; *) " + codex + ";; esac]]"
}

func TestOfThreeAgentsTheOneThatPassesWinsAndStaysAConversation(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Local()
	project := testenv.Dir(t)
	testenv.Commit(t, project, map[string]string{"sum": "wrong\n"})
	client := r.Stdio(project, nil)

	result := bestOf(client, rig.Args{
		"agents":        []string{"claude", "codex", "gemini"},
		"text":          "[[note task]]" + byAgent("echo no > sum", "echo right, at length > sum", "true"),
		"verify":        "grep right sum",
		"verify_rounds": 0,
	})
	rig.Equal(t, agentsOf(result), []string{"codex completed", "gemini failed", "claude failed"})
	rig.Equal(t, []any{result.State, result.Winner.JobID}, []any{"completed", result.Attempts[0].JobID})
	rig.Contains(t, result.Reason, "Only codex", "passed verify")

	client.Talk("claude", rig.Args{"context_id": result.Attempts[2].ContextID}).Recalls("task")
	client.Decode("apply_changes", rig.Args{"job_id": result.Winner.JobID}, new(api.ApplyResult))
	applied, err := os.ReadFile(filepath.Join(project, "sum"))
	testenv.Must(t, err)
	rig.Equal(t, string(applied), "right, at length\n")
}

// inTurn returns a step that runs another of the commands each time, on any worker.
func inTurn(t *testing.T, commands ...string) string {
	dir := testenv.Dir(t)
	script := ""
	for i, command := range commands {
		script += fmt.Sprintf("if mkdir %s/%d 2>/dev/null; then %s; exit; fi; ", dir, i, command)
	}
	return "[[shell " + script + "]]"
}

func TestTheJudgeOrElseTheSmallerDiffDecidesAndAnEmptyOneIsLast(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	judgement := `[[json {"winner": 2, "reason": "It is thorough."}]]`
	r.Model.Interpret = func(prompt string) string {
		if strings.HasPrefix(prompt, "Several attempts") {
			return judgement
		}
		return prompt
	}
	client := r.Serve().Client()
	compete := func(judge string) (changed []string, result api.BestOfResult) {
		text := inTurn(t, "true", "seq 100 > long", "echo 1 > short")
		result = bestOf(client, rig.Args{"agents": []string{"codex", "codex", "codex"}, "text": text, "judge": judge, "permission": "full"})
		for _, attempt := range result.Attempts {
			changed = append(changed, strings.Join(attempt.ChangedFiles, ""))
		}
		return changed, result
	}

	changed, result := compete("")
	rig.Equal(t, changed, []string{"short", "long", ""})
	rig.Contains(t, result.Reason, "smallest diff")

	changed, result = compete("codex")
	rig.Equal(t, []any{changed, result.Usage.InputTokens}, []any{[]string{"long", "short", ""}, int64(700)})
	rig.Contains(t, result.Reason, "It is thorough.")
	requests := r.Model.Requests("")
	rig.Contains(t, requests[len(requests)-1].Body, `+99\n+100`)

	changed, result = compete("gemini")
	rig.Equal(t, changed, []string{"short", "long", ""})
	rig.Contains(t, result.Hint, "The judge has not decided", "agent_unavailable")
}

func TestABestOfIsOneJobThatOutlivesItsGatewayAndStopsAsOne(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	r.Env["SHIM_MAX_RUNNING_OWNER"] = "2"
	r.Worker("claude")
	first := r.Gateway()
	effects := rig.NewEffects(t)
	release := effects.Hold(1)
	args := rig.Args{"agents": []string{"claude", "claude", "claude"}, "text": effects.Step(1), "wait_s": 0, "request_id": "r"}
	begun := bestOf(first.Client(), args)
	effects.WaitFor(1)
	first.Kill()
	release()

	second := r.Gateway()
	client := second.Client()
	delete(args, "wait_s")
	ended := bestOf(client, args)
	rig.Equal(t, []any{ended.JobID, ended.Joined, ended.State, len(effects.Seen())}, []any{begun.JobID, true, "completed", 3})

	endless := bestOf(client, rig.Args{"agents": args["agents"], "text": "[[wait 1h]]", "wait_s": 0})
	client.Call("kill_job", rig.Args{"job_id": endless.JobID})
	rig.Equal(t, []any{client.Status(endless.JobID).KilledByUser, len(client.Jobs(nil))}, []any{true, 0})

	env := rig.Env{"SHIM_URL": second.URL}
	rig.Equal(t, r.Run(env, "best-of", "claude,claude", "--verify", "true", "[[say mine]]").Want(t, 0, "`true` has passed"), "mine\n")
	r.Run(env, "best-of", "claude,claude", "--verify", "false", "--verify-rounds", "0", "hello").Want(t, 1, "no attempt has passed")
}
