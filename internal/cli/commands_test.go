package cli

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestJobsAreListedAsATableOrAsTheGatewayGaveThem(t *testing.T) {
	const list = `[{"jobId":"j1","provider":"codex","status":"failed","spawnedAt":"-","promptPreview":"a\nb","error":"killed","new":1}]`
	f := newFixture(t)
	f.tool("list_jobs", list)
	equal(t, f.run("jobs").stdout, "JOB  AGENT  STATUS  BEGUN  PROMPT  NOW\nj1   codex  failed  -      a b     killed\n")
	equal(t, f.run("jobs", "list", "--json", "-a", "-n", "5", "-c", "fix").stdout, list+"\n")
	contains(t, f.calls.String(), `{"status_filter":"all","context_id":"fix","all_folders":true,"limit":5}`)
	contains(t, f.run("__complete", "jobs", "kill", "").stdout, "j1\tcodex, failed: a b\n")
}

func TestKillGoesOnAfterAJobThatItCannotStop(t *testing.T) {
	f := newFixture(t)
	f.tool("kill_job", "job not found", `{"jobId":"j2","status":"failed","error":"killed"}`)
	equal(t, f.run("jobs", "kill", "j1", "j2"), outcome{code: 2, stdout: "j2 failed killed\n", stderr: "agentshim: job not found\n"})
}

func TestDiffSaysIfTheJobHasNotEnded(t *testing.T) {
	f := newFixture(t)
	f.tool("check_job_status", `{"jobId":"j1","activity":"thinking"}`, `{"jobId":"j1"}`)
	f.tool("read_job", `{"text":"+step\n"}`, `{"text":"+patch\n"}`)
	early := f.run("jobs", "diff", "j1")
	equal(t, early.stdout, "+step\n")
	contains(t, early.stderr, "Job j1 has not ended")
	equal(t, f.run("jobs", "diff", "j1", "--since", "start"), outcome{stdout: "+patch\n"})
	contains(t, f.calls.String(), `read_job {"job_id":"j1","part":"diff","since":"start"}`)
}

func TestConversationsAreListedAndReset(t *testing.T) {
	f := newFixture(t)
	f.tool("list_sessions", `{"sessions":[{"contextId":"fix","agent":"codex","turns":2,"updatedAt":"-"}]}`, `{"sessions":[]}`)
	f.tool("reset_session", `{"removed":true}`, `{"removed":false}`)
	contains(t, f.run("sessions").stdout, "fix      codex  2      -\n")
	contains(t, f.run("sessions").stderr, "No conversations")
	equal(t, f.run("sessions", "reset", "fix"), outcome{stdout: "\"fix\" was reset\n"})
	equal(t, f.run("sessions", "reset", "fix").code, 2)
}

func TestUsageEndsWithItsTotal(t *testing.T) {
	f := newFixture(t)
	f.page("/api/usage", `[{"day":"a","turns":2,"failed":1,"inputTokens":10,"costUsd":0.5},{"day":"b","turns":3,"outputTokens":7}]`)
	table := strings.Join(strings.Fields(f.run("usage").stdout), " ")
	contains(t, table, "b 3 0 0 0 7 - total 5 1 10 0 7 0.50")
}

func TestTheCallersEntryHoldsTheTokensDigest(t *testing.T) {
	got := newFixture(t).run("token", "ci")
	contains(t, got.stderr, fmt.Sprintf("- name: \"ci\"\n    token_sha256: %x\n", sha256.Sum256([]byte(strings.TrimSpace(got.stdout)))))
}

func TestStdioPassesOnlyTheFlagsThatWereGiven(t *testing.T) {
	f := newFixture(t)
	f.gateway.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":%q}`, r.URL.RawQuery)
	})
	f.program.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	contains(t, f.run("stdio", "codex", "--wait-s", "0").stdout, `"agent=codex&wait_s=0"`)
}

func TestConnectPrintsOnlyTheConfigOnStdout(t *testing.T) {
	f := newFixture(t)
	f.program.Environment = append(f.program.Environment, "SHIM_TOKEN=the-s3cret-value")
	got := f.run("connect", "claude-desktop")
	equal(t, strings.HasPrefix(got.stdout, "{") && strings.HasSuffix(got.stdout, "}\n"), true)
	contains(t, got.stderr, "Add this to claude_desktop_config.json", "you need: SHIM_TOKEN.")
}

func TestDoctorFailsIfAFindingDoes(t *testing.T) {
	f := newFixture(t)
	f.page("/whoami", `{"caller":"ci"}`)
	got := f.run("doctor")
	equal(t, got.code, 1)
	contains(t, got.stdout, "ok   gateway  you are ci\nFAIL backend  the gateway cannot")
}

func TestOnlyATerminalIsSparedControlCharacters(t *testing.T) {
	const text = "a\x1b]0;title\a\tb\u009b\r\n"
	for isTerminal, want := range map[bool]string{true: "a]0;title\tb\n", false: text} {
		var written buffer
		out := newOutput(&written, 0)
		out.isTerminal = isTerminal
		_, _ = io.WriteString(out, text)
		equal(t, written.String(), want)
	}
}

func TestColumnsStandSideBySideIfTheyFit(t *testing.T) {
	for width, want := range map[int]string{
		2*minColumnWidth + columnGap:     "left" + strings.Repeat(" ", minColumnWidth+columnGap-len("left")) + "right",
		2*minColumnWidth + columnGap - 1: "## a\n\nleft\n\n## b\n\nright\n",
	} {
		var written buffer
		newOutput(&written, width).printColumns([]column{{"a", "left"}, {"b", "right"}})
		contains(t, written.String(), want)
	}
}

func TestAForkGoesToItsSourcesAgentUnlessAnotherIsNamed(t *testing.T) {
	f := newFixture(t)
	f.page("/api/conversation", `{"contextId":"fix","agent":"codex"}`)
	f.tool("send_message", `{"jobId":"j1"}`)
	equal(t, f.run("sessions", "fork", "fix", "other", "-b", "try", "again").stdout, "j1\n")
	equal(t, f.run("sessions", "fork", "fix", "docs", "-b", "--to", "gemini", "-p", "read", "look").code, 0)
	const source = `"fork_from":"fix","fork_agent":"codex","wait_s":0`
	equal(t, f.calls.String(), `send_message {"agent":"codex","text":"try again","context_id":"other",`+source+"}\n"+
		`send_message {"agent":"gemini","text":"look","context_id":"docs",`+source+`,"permission":"read"}`+"\n")
}

func TestAForkCanAskForItsSourcesHistory(t *testing.T) {
	f := newFixture(t)
	f.page("/api/conversation", `{"contextId":"fix","agent":"codex"}`)
	f.tool("send_message", `{"jobId":"j1"}`)
	equal(t, f.run("sessions", "fork", "fix", "docs", "-b", "--to", "gemini", "--history", "look").code, 0)
	contains(t, f.calls.String(), `"fork_agent":"codex","fork_history":true`)
}

func TestOpenSaysThatAGatewayIsTooOldForIt(t *testing.T) {
	f := newFixture(t)
	contains(t, f.run("sessions", "open", "fix", "--", "-p").stderr, "the gateway is older")
	contains(t, f.run("sessions", "open", "fix", "hello").stderr, "after --")
}

func TestAnAgentThatOnlyTheGatewayKnowsCanBeNamed(t *testing.T) {
	f := newFixture(t)
	f.tool("list_jobs", `[]`)
	f.tool("reset_session", `{"removed":true}`)
	equal(t, f.run("jobs", "--agent", "opencode", "--json"), outcome{stdout: "[]\n"})
	equal(t, f.run("sessions", "reset", "fix", "--agent", "opencode"), outcome{stdout: "\"fix\" was reset\n"})
	contains(t, f.run("worker", "--agent", "opencode").stderr, `SHIM_AGENT is "opencode"`)
}
