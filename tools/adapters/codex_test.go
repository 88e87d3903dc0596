package adapters_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// codexTalk is a conversation whose every turn must report the usage that the API did.
type codexTalk struct {
	*rig.Conversation
	t     *testing.T
	model *scripted.Model
}

func newCodexTalk(t *testing.T, r *rig.Rig, serve *rig.Service) codexTalk {
	client := rig.Dial(t, serve.URL+"/mcp", http.Header{"Authorization": {"Bearer " + rig.Token}})
	return codexTalk{Conversation: client.Talk("codex", full, rig.Args{"timeout_s": 120}), t: t, model: r.Model}
}

func (c codexTalk) ends(state, errorPrefix, prompt string, args ...rig.Args) rig.Turn {
	c.t.Helper()
	before := c.model.Usage()
	turn := c.Send(prompt, args...)
	turn.Want(c.t, state, errorPrefix)
	if want := c.model.UsageSince(before); turn.Usage != want {
		c.t.Errorf("the usage of %.80q is %+v, and the API reported %+v", prompt, turn.Usage, want)
	}
	return turn
}

func (c codexTalk) completes(prompt string) rig.Turn {
	c.t.Helper()
	return c.ends("completed", "", prompt)
}

// standInForHost serves the handler under a vendor's host name, through a proxy on the loopback.
func standInForHost(t *testing.T, host string, handler http.Handler) rig.Env {
	proxy, authority := proxyTo(t, host, handler, ignoreRefusal)
	return rig.Env{"HTTPS_PROXY": proxy, "CODEX_CA_CERTIFICATE": authority}
}

func TestCodexGivesItsWholeAnswerOnceOrSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	serve := r.Serve()
	const question = `[[tool request_user_input_async {"questions":[{"title":"Which disk?"}] }]]`
	for _, c := range []struct{ name, prompt, output, hint string }{
		{"two messages", "[[preface Looking.]] [[part One.]] [[part Two.]]", "One.\n\nTwo.", ""},
		{"one message twice", "[[part One.]] [[part One.]]", "One.", ""},
		{"an answer begun before a call", "[[phase partial_answer]] [[preface One.]] [[shell true]] [[say Two.]]", "One.\n\nTwo.", ""},
		{"a provider without phases", "[[phase none]] [[preface Looking.]] [[shell true]] [[phase none]] [[say One.]]", "One.", ""},
		{"a question on the way", question + " [[say I chose one.]]", "Which disk?\n\nI chose one.", ""},
		{"a retried stream", "[[drop Hal]] [[say Whole.]]", "Whole.", ""},
		{"only commentary", "[[preface Looking.]] [[shell true]] [[empty]]", "Looking.", "without an answer"},
		{"a cut answer", "[[say Half]] [[cut]]", "Half", "cut"},
		{"another model", "[[reroute gpt-5.5]] [[say One.]]", "One.", "gpt-5.5"},
	} {
		t.Run(c.name, func(t *testing.T) {
			turn := newCodexTalk(t, r, serve).completes(c.prompt)
			if turn.Output != c.output || !strings.Contains(turn.Hint, c.hint) || c.hint == "" && turn.Hint != "" {
				t.Errorf("the answer is %q with the hint %q, want %q with %q", turn.Output, turn.Hint, c.output, c.hint)
			}
			if c.name == "another model" {
				rig.Equal(t, turn.Model, "gpt-5.5")
			}
		})
	}
	t.Run("nothing at all", func(t *testing.T) {
		newCodexTalk(t, r, serve).ends("failed", "model_error", "[[empty]]")
	})
	t.Run("a filtered answer", func(t *testing.T) {
		// The usage is not checked, because Codex does not report it for a filtered response.
		turn := newCodexTalk(t, r, serve).Say("[[filter Forbidden]] [[say Allowed.]]")
		rig.Equal(t, turn.Output, "Allowed.")
		rig.Contains(t, turn.Hint, "content filter")
	})
}

func TestAScriptThatCodexLeavesRunningEndsWithItsTurn(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	dir := withWorkdir(r)
	talk := r.Serve().Client().Talk("codex", full)
	const yields = "[[tool exec // @exec: {\"yield_time_ms\": 10}\nawait new Promise(done => setTimeout(done, 1000));"
	const parent = "[[shell echo pid=$PPID]]"
	pid := func(turn rig.Turn) string { return regexp.MustCompile(`pid=\d+`).FindString(turn.Output) }

	waited := talk.Say(yields + `]] [[tool wait {"cell_id":"1"}]]` + parent)
	rig.Contains(t, waited.Output, "Script running", "pid=")
	left := talk.Say(parent + yields + `await tools.exec_command({cmd: "touch late"})]]`)
	rig.Equal(t, pid(left), pid(waited))
	talk.Say("[[wait 2s]]")
	if exists(filepath.Join(dir, "late")) {
		t.Error("a script of one turn ran a command in the next")
	}
}

func TestCodexGetsTheNearestEffortThatItsModelHas(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	testenv.Write(t, filepath.Join(r.Home, ".codex/config.toml"), `model_reasoning_effort = "max"`)
	talk := r.Serve().Client().Talk("codex")
	for _, c := range []struct{ model, asked, want string }{
		{"gpt-6-luna", "minimal", "low"},
		{"gpt-6-luna", "", "max"},
		{"gpt-5.5", "", "xhigh"},
		{"gpt-5.5-2026-04-23", "minimal", "low"},
		{"not-in-the-catalogue", "minimal", "minimal"},
	} {
		args := rig.Args{"model": c.model}
		if c.asked != "" {
			args["reasoning_effort"] = c.asked
		}
		talk.Say("hello", args)
		rig.Equal(t, lastRequest(t, r).Effort, c.want)
	}
}

func TestCodexRidesOutWhatPassesAndDropsWhatIsRefusedForGood(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	serve := r.Serve()
	for _, mishap := range []string{
		"[[flaky 7 429 1]]", "[[streamed]] [[flaky 1 429 1]]", "[[flaky 1 429]]", "[[streamed]] [[flaky 1 503]]", "[[error too_long 1]]",
	} {
		t.Run(mishap, func(t *testing.T) {
			turn := newCodexTalk(t, r, serve).completes("[[shell echo x >> ran; wc -l < ran]] " + mishap)
			rig.Contains(t, turn.Output, "ok", "\n1\n")
			rig.Equal(t, len(lastRequest(t, r).Prompts), 1)
		})
	}
	for mishap, code := range map[string]string{
		"[[fail 429 3000]]":              "rate_limited",
		"[[streamed]] [[fail 429 3000]]": "rate_limited",
		"[[fail 503 3000]]":              "model_error",
	} {
		t.Run(mishap, func(t *testing.T) {
			turn := newCodexTalk(t, r, serve).ends("failed", code, "[[shell true]] "+mishap, rig.Args{"timeout_s": 20})
			rig.Contains(t, turn.RawError, "try again in 3000 s")
		})
	}
	for mishap, code := range map[string]string{
		"[[error usage_limit_reached]]": "rate_limited",
		"[[error insufficient_quota]]":  "rate_limited",
		"[[error model_not_found]]":     "model_error",
	} {
		t.Run(mishap, func(t *testing.T) {
			talk := newCodexTalk(t, r, serve)
			talk.ends("failed", code, "[[note kept]] [[shell true]] "+mishap)
			talk.Recalls("kept")
		})
	}
	talk := newCodexTalk(t, r, serve)
	talk.completes("[[note kept]]")
	t.Run("more than a minute's tokens", func(t *testing.T) {
		same := newCodexTalk(t, r, serve)
		same.Args = talk.Args
		same.ends("failed", "rate_limited", "[[note dropped]] [[error over_per_minute]]"+scripted.Count(20000))
		same.Recalls("kept")
	})
	for _, mishap := range []string{"[[error cyber_policy]]", "[[block]]", "[[fail 413]]", "[[error too_long]]"} {
		t.Run(mishap, func(t *testing.T) {
			same := newCodexTalk(t, r, serve)
			same.Args = talk.Args
			same.ends("failed", "model_error", "[[note dropped]] "+mishap)
			same.Recalls("kept")
		})
	}
}

func TestCodexSearchesAndCompactsAtOpenAIsOwnAddress(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"user", "context"} {
		t.Run(isolation, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).Only("codex")
			serve := r.Serve(standInForHost(t, "api.openai.com", r.Model), rig.Env{"OPENAI_BASE_URL": "", "SHIM_ISOLATION": isolation})
			talk := newCodexTalk(t, r, serve)
			found := talk.completes(`[[note a]] [[tool web__run {"search_query":[{"q":"cats"}] }]]`)
			rig.Contains(t, found.Output, "pages found for", "cats")
			serve.Stop()
			serve.Start()

			talk.Conversation = talk.Via(serve.Client())
			rig.Contains(t, talk.completes("[[used 900000]] [[shell echo ran]]").Output, "ran")
			rig.Contains(t, lastRequest(t, r).Body, `"type":"compaction"`)
			talk.Recalls("a")
		})
	}
}

func TestCodexCountsEachRequestOnceThroughCompactionAndResumes(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	serve := r.Serve()
	talk := newCodexTalk(t, r, serve)
	talk.completes("[[think Hm.]] [[used 900000]] [[shell true]] [[and]] [[shell true]]")
	rig.Equal(t, len(r.Model.Requests("COMPACTION")), 1)
	talk.ends("timeout", "timeout", "[[shell sleep 60]]", rig.Args{"timeout_s": 3})
	talk.ends("failed", "rate_limited", "[[error usage_limit_reached]]")
	talk.ends("failed", "cli_error", "[[shell sleep 1; kill -9 $PPID]]")
	talk.completes("hello")
}

func TestCodexGoesOnFromItsTranscriptAlone(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	parent := testenv.Dir(t)
	data := filepath.Join(parent, "data")
	serve := r.Serve(rig.Env{"SHIM_DATA_DIR": data})
	talk := serve.Client().Talk("codex", rig.Args{"context_id": "first"})
	talk.Say("[[note a]] [[write file x]]")
	restart := func(env ...rig.Env) {
		serve.Stop()
		serve = r.Serve(append(env, rig.Env{"SHIM_DATA_DIR": data})...)
		talk = talk.Via(serve.Client())
	}

	serve.Stop()
	moved := filepath.Join(parent, "moved")
	testenv.Must(t, os.Rename(data, moved))
	data = moved
	restart()
	rig.Contains(t, talk.Say("[[note b]] [[shell touch other; ls]]").Output, "file\nother")
	serve.Client().Talk("codex").Recalls("a, b", rig.Args{"fork_from": "first"})

	// An MCP server that cannot start does not lose the conversation.
	agents := filepath.Join(parent, "agents.yaml")
	testenv.Write(t, agents, "agents:\n  codex:\n    mcp_servers:\n      broken: {command: ['false']}\n")
	restart(rig.Env{"SHIM_AGENTS_FILE": agents})
	failed := talk.Send("hello")
	failed.Want(t, "failed", "cli_error")
	rig.Contains(t, failed.RawError, "broken")

	// The conversation also survives a login in place of the key, although the CLI then uses another provider.
	testenv.Write(t, filepath.Join(r.Home, ".codex/auth.json"), `{"auth_mode":"apikey","OPENAI_API_KEY":"login-codex"}`)
	testenv.Write(t, filepath.Join(r.Home, ".codex/config.toml"), fmt.Sprintf("openai_base_url = %q\n", r.Env["OPENAI_BASE_URL"]))
	restart()
	talk.Send("[[note dropped]] [[poison]]").Want(t, "failed", "model_error")
	talk.Say("[[note c]]")
	rig.Equal(t, lastRequest(t, r).Key, "login-codex")
	restart()
	talk.Recalls("a, b, c")
	testenv.Must(t, os.Remove(filepath.Join(r.Home, ".codex/auth.json")))
	restart()
	talk.Recalls("a, b, c")
	rig.Equal(t, lastRequest(t, r).Key, r.Env["OPENAI_API_KEY"])
}

// A version manager's launcher stays the same file when the CLI behind it changes.
func TestCodexIsUpgradedAndDowngradedUnderARunningWorker(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	dir := testenv.Dir(t)
	use := func(clis rig.Env) { testenv.Write(t, filepath.Join(dir, "path"), clis["PATH"]) }
	launcher := filepath.Join(dir, "codex")
	testenv.Must(t, os.WriteFile(launcher, []byte("#!/bin/sh\nPATH=$(cat "+dir+"/path) exec codex \"$@\"\n"), 0o755))
	use(r.NewestCLIs())
	client := r.Serve(rig.Env{"SHIM_CODEX_BIN": launcher}).Client()
	talk := client.Talk("codex")
	talk.Say("[[note a]]", full)
	newest := lastRequest(t, r).Header.Get("User-Agent")

	use(r.PreviousCLIs())
	talk.Say("[[note b]]", rig.Args{"permission": "read"})
	if lastRequest(t, r).Header.Get("User-Agent") == newest {
		t.Fatalf("the CLI is still %s", newest)
	}
	client.Talk("codex").Say("hello", full)

	use(r.NewestCLIs())
	talk.Recalls("a, b", full)
	rig.Equal(t, lastRequest(t, r).Header.Get("User-Agent"), newest)
}
