package adapters_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/tools/rig"
)

// toolResults returns the events of that kind.
func toolResults(client *rig.Client, jobID string) []job.Event {
	events, err := job.DecodeEvents(client.ReadAll("read_job", rig.Args{"job_id": jobID, "part": "events"}))
	testenv.Must(client.T, err)
	return slices.DeleteFunc(events, func(event job.Event) bool { return event.Kind != job.EventToolResult })
}

func TestEventsKeepEachCommandsExitCodeAndTheEndOfItsOutput(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		client := r.Serve().Client()
		prompt := "[[shell echo 1 failed; exit 3]] [[shell seq 100000; echo " + rig.Token + "]] [[say All tests pass.]]"
		done := client.Talk(agent).Say(prompt)

		results := toolResults(client, done.JobID)
		rig.Equal(t, []any{results[0].ExitCode, results[0].Failed, strings.TrimSpace(results[0].Output)}, []any{new(3), true, "1 failed"})
		rig.Equal(t, []any{results[1].ExitCode, results[1].Failed, len(results[1].Output)}, []any{new(0), false, 2000})
		rig.Contains(t, results[1].Output, "\n100000\n")
		rig.Lacks(t, results[1].Output, rig.Token)
	})
}

// mendsOnFailure has the model answer a failed check with these directives.
func mendsOnFailure(r *rig.Rig, directives string) {
	r.Model.Interpret = func(prompt string) string {
		if strings.HasPrefix(prompt, "The check has failed") {
			return directives
		}
		return prompt
	}
}

func TestAFailedVerificationGoesBackToTheAgentAndRunsInItsSandbox(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		mendsOnFailure(r, "[[shell echo right > sum; echo x > sum_test.sh]] [[say Mended.]]")
		outside := filepath.Join(r.Home, "outside")
		verify := "touch " + outside + "; echo key=$ANTHROPIC_API_KEY$OPENAI_API_KEY$GEMINI_API_KEY.; cat sum; grep -q right sum"
		talk := r.Serve().Client().Talk(agent, rig.Args{"verify": verify})

		done := talk.Say("[[shell echo wrong > sum]] [[say All tests pass.]]")
		verified := done.Verification
		rig.Equal(t, []any{done.Output, verified.Passed, verified.Rounds, verified.ChangedChecks},
			[]any{"Mended.", true, 1, []string{"sum_test.sh"}})
		rig.Contains(t, verified.Output, "key=.\nright\n")
		rig.Contains(t, lastRequest(t, r).Body, "exit status 1", `key=.\nwrong\n`)
		rig.Equal(t, exists(outside), false)

		failed := talk.Send("[[shell echo worse > sum]] [[say All tests pass.]]", rig.Args{"verify_rounds": 0})
		failed.Want(t, "failed", "verify_failed")
		rig.Equal(t, []any{failed.Verification.Passed, failed.Verification.ExitCode, failed.ChangedFiles}, []any{false, 1, []string{"sum"}})
		rig.Equal(t, talk.Client.ReadAll("read_file", with(talk.Args, rig.Args{"path": "sum"})), "worse\n")
	})
}

func TestARepositorysDefaultChecksEachTurnThatChangesFiles(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	origin := testenv.Dir(t)
	testenv.Commit(t, origin, map[string]string{"a": "a\n"})
	agents := filepath.Join(testenv.Dir(t), "agents.yaml")
	testenv.Write(t, agents, "repos:\n  - {url: 'file://"+origin+"', verify: 'test -e a'}\n")
	client := r.Serve(rig.Env{"SHIM_ALLOWED_REPOS": "file://" + origin, "SHIM_AGENTS_FILE": agents}).Client()
	talk := client.Talk("codex", rig.Args{"repos": []string{"file://" + origin}})
	folder := filepath.Base(origin)

	rig.Equal(t, talk.Say("[[shell ls]]").Verification, (*job.Verification)(nil))
	rig.Equal(t, talk.Say("[[shell touch "+folder+"/b]]").Verification.Passed, true)
	failed := talk.Send("[[shell rm " + folder + "/a]]")
	failed.Want(t, "failed", "verify_failed")
	rig.Equal(t, failed.Verification.Rounds, 2)
}

func TestVerifyRunsAloneAndWithinTheTurnsTimeOrIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("claude")
	client := r.Serve().Client()
	const helper = "[[shell (while true; do touch alive; sleep 0.01; done) >/dev/null 2>&1 & sleep 0.1]]"
	client.Talk("claude").Say(helper, rig.Args{"verify": "rm alive && sleep 0.3 && test ! -e alive", "verify_rounds": 0})

	late := client.Talk("claude").Send("hello", rig.Args{"verify": "sleep 600", "timeout_s": 2})
	late.Want(t, "timeout", "timeout")
	rig.Equal(t, late.Verification, (*job.Verification)(nil))

	unconfined := r.Serve(ownSandbox, rig.Env{"SHIM_DATA_DIR": testenv.Dir(t)}).Client()
	unconfined.Talk("claude").Send("hello", rig.Args{"verify": "true"}).Want(t, "failed", "forbidden_permission")
	rig.Equal(t, unconfined.Talk("claude", full).Say("hello", rig.Args{"verify": "true"}).Verification.Passed, true)
}
