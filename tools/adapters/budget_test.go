package adapters_test

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// tenSteps takes eleven requests. The pauses stand for a model that takes a moment to answer.
var tenSteps = strings.Repeat("[[wait 100ms]] [[shell echo step >> log]]", 10)

// withPrices makes each of the scripted model's responses cost one dollar.
func withPrices(r *rig.Rig, agent string) {
	r.Env["SHIM_AGENTS_FILE"] = filepath.Join(testenv.Dir(r.T), "agents.yaml")
	r.Env["SHIM_GEMINI_MODEL"] = "gemini-2.5-pro" // Otherwise the CLI also asks which model to use.
	const prices = "{default: &price {input: 10000, output: 0}, gemini-2.5-pro: *price}"
	testenv.Write(r.T, r.Env["SHIM_AGENTS_FILE"], "agents: {"+agent+": {prices: "+prices+"}}")
}

// stoppedWithinOneRequestOf checks that the model has had that many requests, or one more.
func stoppedWithinOneRequestOf(t *testing.T, r *rig.Rig, want int) {
	t.Helper()
	if got := len(r.Model.Requests("")); got != want && got != want+1 {
		t.Errorf("the model has had %d requests, want %d or one more", got, want)
	}
}

func TestABudgetStopsATurnWithinOneRequestAndKeepsItsWork(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		withPrices(r, agent)
		talk := r.UncheckedUsage().Serve().Client().Talk(agent)

		stopped := talk.Send("[[note a]]"+tenSteps, rig.Args{"max_cost_usd": 2.5})
		stopped.Want(t, "failed", "budget_exceeded")
		stoppedWithinOneRequestOf(t, r, 3)
		rig.Equal(t, []any{stopped.Usage.CostUSD >= 3, stopped.ChangedFiles}, []any{true, []string{"log"}})

		rig.Equal(t, talk.Recalls("a", rig.Args{"max_cost_usd": 0.5}).Usage.CostUSD, 1.0)
	})
}

func TestWithoutPricesOnlyACLIThatKnowsItsCostTakesABudget(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.UncheckedUsage().Serve().Client().Talk(agent)
		if agent != "claude" {
			refused := talk.Send("hello", rig.Args{"max_cost_usd": 100})
			refused.Want(t, "failed", "budget_exceeded")
			rig.Contains(t, refused.RawError, `add "default" to its prices`)
			rig.Equal(t, len(r.Model.Requests("")), 0)
			return
		}
		each := talk.Say("hello", rig.Args{"max_cost_usd": 100}).Usage.CostUSD
		talk.Send(tenSteps, rig.Args{"max_cost_usd": 2.5 * each}).Want(t, "failed", "budget_exceeded")
		stoppedWithinOneRequestOf(t, r, 1+3)
	})
}

func TestACallersTurnsShareItsBudgetWhileTheyRun(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex").UncheckedUsage()
	withPrices(r, "codex")
	callers := filepath.Join(testenv.Dir(t), "callers.yaml")
	testenv.Write(t, callers, fmt.Sprintf("callers: [{name: ci, token_sha256: %x, daily_usd: 5.50}]", sha256.Sum256([]byte("ci"))))
	client := r.Serve(rig.Env{"SHIM_CALLERS_FILE": callers, "SHIM_ISOLATION": "context"}).ClientAs("ci")

	one := client.Talk("codex").Go(tenSteps)
	two := client.Talk("codex").Go(tenSteps)
	(<-one).Want(t, "failed", "budget_exceeded")
	(<-two).Want(t, "failed", "budget_exceeded")
	stoppedWithinOneRequestOf(t, r, 6)

	refused := client.Talk("codex").Send("hello")
	rig.Equal(t, refused.JobID, "")
	rig.Contains(t, refused.RawError, "your daily_usd is 5.5")
}
