package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

// job makes a job's stream give these events, and then this result.
func (f *fixture) job(id, agent, events, result string) {
	f.page("/api/jobs/"+id+"/events", fmt.Sprintf(`{"job":{"provider":%q},"events":[%s],"result":%s}`, agent, events, result))
}

const (
	thinkingAloud = `{"kind":"text","text":"Looking."},{"kind":"tool_call","tool":"Bash","text":"ls"},{"kind":"text","text":"Done."}`
	completed     = `{"state":"completed","jobId":"j1","output":"Done."}`
)

func TestAskSendsItsFlagsToTheRightTool(t *testing.T) {
	schema := filepath.Join(t.TempDir(), "schema.json")
	testenv.Write(t, schema, "\ufeff{}")
	f := newFixture(t)
	f.tool("ask", `{"jobId":"j1"}`)
	f.tool("send_message", `{"jobId":"j2"}`, `{"rawError":"busy: too many jobs"}`)

	equal(t, f.run("ask", "codex", "-b", "why", "not?").stdout, "j1\n")
	equal(t, f.run("ask", "codex", "-b", "--json", "-c", "fix", "--new", "-p", "edit", "--timeout", "1m", "--schema", schema, "go").stdout,
		`{"provider":"codex","jobId":"j2","status":"spawned"}`+"\n")
	equal(t, f.calls.String(), `ask {"agent":"codex","prompt":"why not?","wait_s":0}`+"\n"+
		`send_message {"agent":"codex","text":"go","context_id":"fix","create_new":true,`+
		`"timeout_s":60,"wait_s":0,"permission":"edit","output_schema":"{}"}`+"\n")

	equal(t, f.run("ask", "codex", "-c", "fix", "go"), outcome{code: 2, stderr: "agentshim: busy: too many jobs\n"})
	contains(t, f.run("ask", "codex", "--new", "go").stderr, "--new needs --context")
}

func TestSeveralAgentsAreIsolatedUnlessTheFlagSaysOtherwise(t *testing.T) {
	for flags, want := range map[string]string{
		"codex":                        `"wait_s":0}`,
		"codex --isolate":              `"wait_s":0,"isolate":true}`,
		"codex,claude":                 `"wait_s":0,"isolate_edits":true}`,
		"codex,claude --isolate=false": `"wait_s":0}`,
	} {
		f := newFixture(t)
		f.tool("ask", `{"jobId":"j1"}`)
		f.run(slices.Concat([]string{"ask", "-b"}, strings.Fields(flags), []string{"go"})...)
		contains(t, f.calls.String(), want)
	}
}

func TestAskStopsItsJobsIfAnotherCannotStart(t *testing.T) {
	f := newFixture(t)
	f.tool("ask", `{"jobId":"j1"}`, "there is no agent gpt")
	f.tool("kill_job", "{}")
	equal(t, f.run("ask", "codex,gpt", "--request-id", "r", "go").code, 2)
	contains(t, f.calls.String(), `"request_id":"r/codex"`, `"request_id":"r/gpt"`, `kill_job {"job_id":"j1","signal":"SIGINT"}`)
}

func TestAskPrintsTheAnswerOrStreamsTheWords(t *testing.T) {
	f := newFixture(t)
	f.tool("ask", `{"jobId":"j1"}`)
	f.job("j1", "codex", thinkingAloud, completed)
	equal(t, f.run("ask", "codex", "go"), outcome{stdout: "Done.\n", stderr: "> Bash: ls\n"})
	equal(t, f.run("ask", "codex", "--stream", "go"), outcome{stdout: "Looking.\nDone.\n", stderr: "> Bash: ls\n"})

	f.job("j2", "codex", "", `{"state":"completed","jobId":"j2","output":"Done.","changedFiles":["a"],"hint":"Mind b."}`)
	const changes = "codex changed a; see `agentshim jobs diff j2`\n"
	equal(t, f.run("jobs", "follow", "j2"), outcome{stdout: "Done.\n", stderr: changes + "codex: Mind b.\n"})
	equal(t, f.run("jobs", "wait", "j2"), outcome{stdout: "Done.\n", stderr: "codex: Mind b.\n"})
}

func TestTheExitCodeIsThatOfTheFirstJobThatDidNotComplete(t *testing.T) {
	for result, want := range map[string]int{
		`{"state":"completed","rawError":null}`:          0,
		`{"state":"completed","rawError":"store_error"}`: 1,
		`{"state":"failed","rawError":"cli_error"}`:      1,
		`{"state":"timeout","rawError":"timeout"}`:       124,
		`{"state":"failed","rawError":"killed: by you"}`: 130,
	} {
		f := newFixture(t)
		f.job("j1", "codex", thinkingAloud, completed)
		f.job("j2", "claude", "", result)
		got := f.run("jobs", "follow", "j1", "j2")
		equal(t, got.code, want)
		contains(t, got.stdout, "## codex\n\nDone.\n\n## claude\n")
		contains(t, got.stderr, "[codex] Bash: ls\n")
	}
}

func TestAJSONResultHasTheWholeAnswerAndEveryField(t *testing.T) {
	f := newFixture(t)
	f.job("j1", "codex", "", `{"state":"completed","output":"<a","nextOffset":2,"new":1,"structuredOutput":9007199254740993}`)
	f.tool("read_job", `{"text":"b>"}`)
	equal(t, f.run("jobs", "wait", "--json", "j1").stdout,
		`{"agent":"codex","new":1,"output":"<ab>","state":"completed","structuredOutput":9007199254740993}`+"\n")
	contains(t, f.calls.String(), `"offset":2`)
}

func TestAskSaysWhatBecomesOfAnInterruptedTurn(t *testing.T) {
	f := newFixture(t)
	f.tool("ask", `{"jobId":"j1"}`)
	f.job("j1", "gemini", `{"kind":"resumed","text":"its worker was lost"}`, `{"state":"completed","jobId":"j1","resumed":2}`)
	stderr := f.run("ask", "codex", "--on-worker-lost", "continue", "--fallback", "claude,gemini", "go").stderr
	contains(t, f.calls.String(), `"on_worker_lost":"continue","fallback":["claude","gemini"]`)
	contains(t, stderr, "> resumed: its worker was lost\n")
	contains(t, stderr, "gemini, job j1: interruptions that the turn went on after: 2")
}
