package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
		"HOME": home, "SHIM_URL": url, "SHIM_ISOLATION": "", "SHIM_REDIS_URL": "", "SHIM_NATS_URL": "",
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

func TestAConversationGoesToTheNativeCLIAndBack(t *testing.T) {
	for _, agent := range []string{"claude", "codex"} {
		t.Run(agent, func(t *testing.T) { goToTheNativeCLIAndBack(t, agent) })
	}
}

func TestSlowAConversationGoesToGeminiCLIAndBack(t *testing.T) { goToTheNativeCLIAndBack(t, "gemini") }

// deskAndCluster starts the split services for one real CLI, with a repository that has a hook for Claude Code.
func deskAndCluster(t *testing.T, agent string) (*project, *desk) {
	t.Parallel()
	r := rig.New(t).Split()
	r.Env["SHIM_ISOLATION"] = "context"
	root, url := privateGit(r)
	p := &project{t: t, rig: r, dir: root + "/team/app", url: url + "/team/app"}
	p.base = testenv.Commit(t, p.dir, files{"a": "1", ".gitignore": "*.log"})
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
	first := talk.Say("[[note cluster]] [[shell " + plant + "; git add .; git commit -qm own; echo $((6*7))-in-cluster | tee b]]")
	p.push(first)

	session := d.open("fix")
	atDesk := d.goOn(session, "[[note desk]] [[shell cat b; git log --format=%s; echo $((7*8))-at-desk | tee c]]")
	rig.Contains(t, atDesk, "42-in-cluster", "own")
	rig.Contains(t, d.goOn(session, "[[recall]]"), "You told me: cluster, desk")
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
