package forgetest

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

// repository is the forge's bare repository.
type repository struct {
	t   testing.TB
	dir string
	// pushURL is where the maintainer pushes. Gitea only learns of a push that goes through its server.
	pushURL string
}

func (r repository) pushFirstCommit() {
	r.t.Helper()
	work := testenv.Dir(r.t)
	testenv.Commit(r.t, work, firstFiles)
	testenv.Git(r.t, work, "push", "-q", r.pushURL, "main")
}

// Commit implements Forge.
func (r repository) Commit(branch string, files map[string]string) string {
	r.t.Helper()
	work := testenv.Dir(r.t)
	testenv.Git(r.t, work, "clone", "-q", "--branch", branch, r.pushURL, ".")
	commit := testenv.Commit(r.t, work, files)
	testenv.Git(r.t, work, "push", "-q", r.pushURL, "HEAD:refs/heads/"+branch)
	return commit
}

// Head implements Forge.
func (r repository) Head(branch string) string {
	commit, _ := r.ask("rev-parse", "--verify", "--quiet", "refs/heads/"+branch)
	return strings.TrimSpace(commit)
}

// File implements Forge.
func (r repository) File(branch, path string) string {
	content, _ := r.ask("cat-file", "blob", "refs/heads/"+branch+":"+path)
	return content
}

func (r repository) conflicts(base, head string) bool {
	_, isClean := r.ask("merge-tree", "--write-tree", base, head)
	return !isClean
}

func (r repository) contains(branch, commit string) bool {
	_, isAncestor := r.ask("merge-base", "--is-ancestor", commit, "refs/heads/"+branch)
	return isAncestor
}

// ask runs a git command whose failure is an answer, and so must not end the test.
func (r repository) ask(args ...string) (output string, succeeded bool) {
	cmd := exec.Command("git", args...)
	cmd.Env = []string{"GIT_DIR=" + r.dir, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	printed, err := cmd.Output()
	return string(printed), err == nil
}
