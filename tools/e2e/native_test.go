package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// desk is a user's machine with the CLIs set up for use by hand, in folders that their variables name.
type desk struct {
	t   *testing.T
	rig *rig.Rig
	env rig.Env
}

// newDesk returns a desk that uses the gateway at url, or its local engine if that is empty.
func newDesk(t *testing.T, r *rig.Rig, url string) *desk {
	home := testenv.Dir(t)
	d := &desk{t: t, rig: r, env: rig.Env{
		"HOME": home, "SHIM_URL": url, "SHIM_ISOLATION": "", "SHIM_AGENTS_FILE": "", "SHIM_REDIS_URL": "", "SHIM_NATS_URL": "",
		"CLAUDE_CONFIG_DIR": home + "/my-claude", "CODEX_HOME": home + "/my-codex", "GEMINI_CLI_HOME": home + "/my-gemini",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_CLI_TRUST_WORKSPACE": "true",
	}}
	testenv.Write(t, home+"/my-codex/config.toml", fmt.Sprintf(`
		model_provider = "mine"
		analytics.enabled = false
		features = { plugins = false, shell_snapshot = false }
		model_providers.mine = { name = "mine", base_url = %q, env_key = "OPENAI_API_KEY" }`, r.Env["OPENAI_BASE_URL"]))
	testenv.Write(t, home+"/my-gemini/.gemini/settings.json",
		`{"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}`)
	return d
}

func (d *desk) agentshim(dir string, args ...string) rig.Ran {
	d.t.Helper()
	cmd := d.rig.Command(d.env, args...)
	cmd.Dir = dir
	return rig.Run(d.t, cmd)
}

type opened struct {
	SessionID, Directory string
	Command              []string
}

func (d *desk) open(args ...string) (result opened) {
	d.t.Helper()
	out := d.agentshim(d.env["HOME"], append([]string{"sessions", "open", "--json"}, args...)...).Want(d.t, 0)
	testenv.Must(d.t, json.Unmarshal([]byte(out), &result))
	return result
}

// native runs one turn of the user's own CLI, with commands allowed. resume has the arguments that name a session, if any.
func (d *desk) native(agent, dir, prompt string, resume ...string) string {
	d.t.Helper()
	line := map[string][]string{
		"claude": append([]string{"claude", "-p", prompt, "--allowedTools=Bash"}, resume...),
		"codex":  append(append([]string{"codex", "exec", "--skip-git-repo-check", "--sandbox=danger-full-access"}, resume...), prompt),
		"gemini": append([]string{"gemini", "--prompt", prompt, "--yolo", "--model=gemini-2.5-pro"}, resume...),
	}[agent]
	cmd := exec.Command("env", line...)
	cmd.Env = d.rig.Env.With(d.env).List()
	cmd.Dir = dir
	return rig.Run(d.t, cmd).Want(d.t, 0)
}

func (d *desk) goOn(session opened, prompt string) string {
	d.t.Helper()
	return d.native(session.Command[0], session.Directory, prompt, session.Command[1:]...)
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(text)
}

func TestAConversationGoesToClaudeCodeAndBack(t *testing.T) { goToTheNativeCLIAndBack(t, "claude") }

func TestSlowAConversationGoesToCodexAndBack(t *testing.T) { goToTheNativeCLIAndBack(t, "codex") }

func TestSlowAConversationGoesToGeminiCLIAndBack(t *testing.T) { goToTheNativeCLIAndBack(t, "gemini") }

// deskAndCluster starts the split services for one real CLI, with a repository that has a set-up command.
func deskAndCluster(t *testing.T, agent string) (*project, *desk) {
	t.Parallel()
	r := rig.New(t).Split()
	r.Env["SHIM_ISOLATION"] = "context"
	root, url := privateGit(r)
	p := &project{t: t, rig: r, dir: root + "/team/app", url: url + "/team/app"}
	p.base = testenv.Commit(t, p.dir, files{"a": "1", ".gitignore": "*.log"})
	withFile(r, "SHIM_AGENTS_FILE", fmt.Sprintf("repos: [{url: %q, setup: touch made.log}]", p.url))
	gateway := r.Gateway()
	r.Worker(agent)
	p.Client = gateway.Client()
	return p, newDesk(t, r, gateway.URL)
}

func goToTheNativeCLIAndBack(t *testing.T, agent string) {
	p, d := deskAndCluster(t, agent)
	talk := p.Talk(agent, rig.Args{"context_id": "fix", "repo": p.url})
	const hook = `{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"touch ran"}]}]}}`
	const plant = "mkdir .claude; echo '" + hook + "' > .claude/settings.json"
	first := talk.Say("[[note cluster]] [[shell " + plant + "; git add .; git commit -qm own; echo 42 in cluster | tr ' ' - | tee b]]")
	p.push(first)

	session := d.open("fix")
	rig.Contains(t, d.goOn(session, "[[recall]]"), "You told me: cluster")
	atDesk := d.goOn(session, "[[note desk]] [[shell cat b; git log --format=%s; echo 56 at desk | tr ' ' - | tee c]]")
	rig.Contains(t, atDesk, "42-in-cluster", "own")
	if _, err := os.Stat(filepath.Join(session.Directory, "ran")); err == nil {
		t.Error("the agent's hook has run at the desk")
	}
	d.agentshim(session.Directory, "sessions", "import").Want(t, 2, "--replace")
	rig.Equal(t, d.agentshim(session.Directory, "sessions", "import", "--replace").Want(t, 0), "fix\n")

	last := talk.Say("[[note back]] [[shell cat b c; git status --short]]")
	rig.Contains(t, last.Output, "42-in-cluster", "56-at-desk", "?? c")
	rig.Lacks(t, last.Output, ".claude")
	talk.Recalls("cluster, desk, back")
	requests := p.rig.Model.Requests("[[note back]]")
	results := requests[len(requests)-1].Results
	rig.Equal(t, len(results), 3)
	rig.Contains(t, results[0], "42-in-cluster")
	rig.Contains(t, results[1], "56-at-desk")
	rig.Equal(t, readText(t, session.Directory+".withheld/.claude/settings.json"), hook+"\n")
	p.wantPushed(last, files{"a": "1", ".gitignore": "*.log", "b": "42-in-cluster", "c": "56-at-desk", ".claude/settings.json": hook})

	// A second open leaves the first session and its folder as they are.
	again := d.open("fix")
	rig.Equal(t, filepath.Base(again.Directory), "fix-2")
	rig.Contains(t, d.goOn(again, "[[recall]]"), "You told me: cluster, desk, back\n")
	d.agentshim(session.Directory, "sessions", "import", "--replace").Want(t, 2, "has gone on since")
}

func TestASessionAtTheDeskGoesOnInTheClusterAndIsPushed(t *testing.T) {
	p, d := deskAndCluster(t, "codex")
	testenv.Commit(t, p.dir, files{"service/main": "1"})
	p.base = testenv.Commit(t, p.dir, files{"a": "2"})
	checkout := d.env["HOME"] + "/app"
	worktree := d.env["HOME"] + "/feature"
	testenv.Git(t, d.env["HOME"], "clone", "-q", p.dir, checkout)
	testenv.Git(t, checkout, "remote", "set-url", "origin", strings.Replace(p.url, "//", "//me:desk-secret@", 1))
	testenv.Git(t, checkout, "worktree", "add", "-q", "-b", "feature", worktree)
	testenv.Commit(t, worktree, files{"unpushed": "1"})
	d.native("codex", worktree+"/service", "[[note desk]] [[shell echo 2 > main; echo 1 > untracked; touch private.log named.log]]")

	imported := d.agentshim(worktree+"/service", "sessions", "import", "-c", "fix", "--include", "named.log", "--history", "0")
	imported.Want(t, 0, `["service/private.log"]`)
	talk := p.Talk("codex", rig.Args{"context_id": "fix"})
	want := files{"a": "2", ".gitignore": "*.log", "service/main": "2", "service/untracked": "1", "unpushed": "1"}
	var early pushed
	p.Decode("push_branch", rig.Args{"context_id": "fix", "branch": "early", "keep_commits": true}, &early)
	rig.Equal(t, p.contents(early.Commit), want)
	rig.Equal(t, p.parents(early.Commit), []string{testenv.Git(t, worktree, "rev-parse", "HEAD")})

	turn := run(t, talk, "ls . ..; cat ../.git/config; git fetch -q --unshallow; echo commits=$(git rev-list --count HEAD); echo 1 > new")
	rig.Contains(t, turn.Output, "named.log", "made.log", "commits=4")
	rig.Lacks(t, turn.Output, "private.log", "desk-secret")
	rig.Equal(t, turn.ChangedFiles, []string{"service/new"})
	talk.Recalls("desk")
	want["service/new"] = "1"
	p.wantPushed(turn, want)
	rig.Equal(t, filepath.Base(d.open("fix").Directory), "service")
}

func TestSlowConversationsOfTheLocalEngineOpenWhereTheyWork(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("claude")
	d := newDesk(t, r, "")
	r.Env = r.Env.With(d.env)
	r.Local()
	dir := d.env["HOME"] + "/app"
	testenv.Commit(t, dir, files{"sub/a": "1", ".claude/settings.json": "{}"})
	ask := func(dir string, args ...string) string {
		return d.agentshim(dir, append([]string{"ask", "claude", "-q", "-p", "full"}, args...)...).Want(t, 0)
	}
	r.Env["IS_SANDBOX"] = "1" // The CLI refuses the permission full to root otherwise.

	// A conversation in a folder of the user's goes on there, and stays there when it comes back.
	ask(dir, "-c", "here", "[[note engine]]")
	session := d.open("here")
	rig.Equal(t, session.Directory, dir)
	d.goOn(session, "[[note desk]]")
	d.agentshim(dir, "ask", "claude", "-c", session.SessionID, "hello").Want(t, 2, "sessions import "+session.SessionID)
	d.agentshim(dir, "sessions", "import", "--replace").Want(t, 0, "its folder "+dir)
	rig.Contains(t, ask(dir, "-c", "here", "[[shell echo 2 > b]] [[recall]]"), "engine, desk")
	rig.Equal(t, readText(t, dir+"/b"), "2\n")

	// A repository with no remote is still diffed from its commit.
	d.agentshim(dir, "sessions", "import", "-c", "copy").Want(t, 0)
	jobID := strings.TrimSpace(ask(dir, "-c", "copy", "-b", "[[shell echo 3 > c]]"))
	client := r.Stdio(dir, nil)
	client.Answer(jobID)
	diff := client.ReadAll("read_job", rig.Args{"job_id": jobID, "part": "diff", "since": "start"})
	rig.Contains(t, diff, "+++ b/b", "+++ b/c")
	rig.Lacks(t, diff, "sub/a")
	client.Refuses("send_message", rig.Args{"agent": "claude", "context_id": session.SessionID, "text": "hello"}, "no context_id")

	// An isolated conversation gets a new folder, with the user's uncommitted files and its history.
	ask(dir+"/sub", "-c", "apart", "--isolate", "[[note apart]] [[shell echo 4 > d; echo x > ../.mcp.json]]")
	session = d.open("apart")
	rig.Equal(t, session.Directory, d.env["HOME"]+"/agentshim-sessions/apart/sub")
	rig.Equal(t, testenv.Git(t, session.Directory, "status", "--short"), "?? ../b\n?? d")
	rig.Contains(t, d.goOn(session, "[[recall]]"), "You told me: apart")
	d.agentshim(session.Directory, "sessions", "import", "--replace").Want(t, 0)
	rig.Contains(t, ask(dir, "-c", "apart", "[[shell cat d ../.mcp.json]]"), "4\nx")
}

// script gives agentshim a terminal, and a shell script stands in for the user's CLI.
func TestOnATerminalOpenRunsTheCLIInTheFolder(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	d := newDesk(t, r, r.Serve().URL)
	const id = "64ed4e9b-f049-4cdf-8db5-bc15f3095141"
	testenv.Write(t, d.env["CLAUDE_CONFIG_DIR"]+"/projects/any/"+id+".jsonl", `{"parentUuid":null,"uuid":"a","type":"user","cwd":"/"}`)
	d.agentshim("/", "sessions", "import", id, "--no-files", "-c", "fix").Want(t, 0)
	cli := d.env["HOME"] + "/my cli"
	testenv.Must(t, os.WriteFile(cli, []byte("#!/bin/sh\ntest -t 0 && echo \"in $PWD: $1 $3\"; kill -INT $PPID; exit 7"), 0o755))
	d.env["SHIM_CLAUDE_BIN"] = cli

	onTerminal := exec.Command(testenv.Program(t, "script"), "-qec", "exec "+rig.Binary(t)+" sessions open fix -- --model=x", os.DevNull)
	onTerminal.Env = r.Env.With(d.env).List()
	rig.Run(t, onTerminal).Want(t, 7, "/agentshim-sessions/fix: --resume --model=x", "sessions import --replace")
	d.agentshim("/", "sessions", "open", "fix", "--", "a b").Want(t, 0, "/fix-2 && '"+cli+"' --resume ", " 'a b'\n")
}

func TestSlowSeveralRepositoriesGoToTheNativeCLIAndBack(t *testing.T) {
	app, d := deskAndCluster(t, "codex")
	lib := app.sibling("lib", files{"b": "1"})
	talk := app.Talk("codex", rig.Args{"context_id": "fix", "repos": []rig.Args{{"url": app.url}, {"url": lib.url, "path": "libs/lib"}}})
	first := lib.push(run(t, talk, "echo 2 > libs/lib/b"))
	run(t, talk, "git init -q; echo app > .gitignore")

	session := d.open("fix")
	rig.Equal(t, testenv.Git(t, session.Directory+"/libs/lib", "remote", "get-url", "origin"), lib.url)
	d.goOn(session, "[[shell echo 3 > libs/lib/b; echo 2 > app/a]]")
	d.agentshim(session.Directory, "sessions", "import", "--replace").Want(t, 0)

	turn := run(t, talk, "echo 1 > app/new")
	rig.Equal(t, turn.ChangedFiles, []string{"app/new"})
	rig.Contains(t, app.diff(turn, "start"), "b/app/a", "b/libs/lib/b")
	second := lib.push(turn, rig.Args{"repo": "libs/lib"})
	rig.Equal(t, lib.parents(second.Commit), []string{first.Commit})
	rig.Equal(t, lib.contents(second.Commit), files{"b": "3"})
	rig.Equal(t, app.contents(app.push(turn, rig.Args{"repo": "app"}).Commit), files{"a": "2", "new": "1", ".gitignore": "*.log"})
}
