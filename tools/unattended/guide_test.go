package unattended_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/forge/forgetest"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestTheGuidesScriptTurnsAnIssueIntoAPullRequest(t *testing.T) {
	t.Parallel()
	p := newProject(t, rig.New(t).Only("claude"), "claude", forgetest.Gitea(t))
	p.Commit("main", map[string]string{"Makefile": "test:\n\t" + check + "\n"})
	p.gateway = p.rig.Serve()
	const title = `The "sum" is $(wrong)`
	run := func(issue, text string) (string, error) {
		script := exec.Command("sh", "-c", rig.Examples(t, "docs/pull-requests.md", "sh")[1])
		script.Dir = testenv.Dir(t)
		script.Env = []string{
			"PATH=" + testenv.Root(".cache/bin") + ":" + os.Getenv("PATH"), "SHIM_URL=" + p.gateway.URL, "SHIM_TOKEN=bot",
			"REPO=" + p.RepoURL(), "ISSUE=" + issue, "RUN=run-" + issue, "TITLE=" + title, "TEXT=" + text,
		}
		output, err := script.CombinedOutput()
		return strings.TrimSpace(string(output)), err
	}

	output, err := run("7", "[[shell echo wrong > sum]]")
	pull := p.pull()
	rig.Equal(t, []any{output, err, pull.Title, pull.Branch, pull.Draft}, []any{pull.URL, nil, title, "agentshim/issue-7", false})
	rig.Contains(t, pull.Body, "Closes #7.", "$ make test")

	output, err = run("8", "[[fail 401]]")
	rig.Contains(t, output, "auth_error")
	rig.Equal(t, []any{err != nil, len(p.PullRequests())}, []any{true, 1})
}

func TestTheReadmesTaskEndsInAPullRequest(t *testing.T) {
	t.Parallel()
	p := newProject(t, rig.New(t).Only("claude"), "claude", forgetest.GitHub(t))
	p.Commit("main", map[string]string{"Makefile": "test:\n\t" + check + "\n"})
	p.gateway = p.rig.Serve()
	script := strings.ReplaceAll(rig.Examples(t, "README.md", "bash")[0], "https://github.com/acme/shop", p.RepoURL())
	shell := exec.Command("bash", "-e", "-c", script)
	shell.Env = []string{"PATH=" + filepath.Dir(rig.Binary(t)), "HOME=" + testenv.Dir(t), "SHIM_URL=" + p.gateway.URL, "SHIM_TOKEN=bot"}
	printed := rig.Run(t, shell).Want(t, 0)
	rig.Contains(t, printed, p.pull().URL)
	rig.Contains(t, p.pull().Body, "**Verified.**")
}
