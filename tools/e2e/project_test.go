package e2e_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// project is a repository behind a password, and a service whose stand-in agent can clone it and push to it.
type project struct {
	t     *testing.T
	rig   *rig.Rig
	serve *rig.Service
	*rig.Client
	// dir is the repository as its server has it, with main checked out.
	dir, url, base string
}

func newProject(t *testing.T, first files) *project {
	t.Parallel()
	r := rig.New(t).StandIn()
	r.Env["SHIM_ISOLATION"] = "context"
	root, url := privateGit(r)
	p := &project{t: t, rig: r, dir: root + "/team/app", url: url + "/team/app"}
	p.base = testenv.Commit(t, p.dir, first)
	return p
}

// talk begins a conversation in a clone. The first call starts the service.
func (p *project) talk(args ...rig.Args) *rig.Conversation {
	if p.serve == nil {
		p.serve = p.rig.Serve()
		p.Client = p.serve.Client()
	}
	return p.Talk("claude", with(rig.Args{"repo": p.url}, args...))
}

// move makes the next job start from what is stored, as on another worker.
func (p *project) move() {
	p.serve.Stop()
	workers := filepath.Join(p.serve.DataDir, "workers")
	rig.Shell(p.t, "find", workers, "-mindepth", "2", "-maxdepth", "2", "-type", "d", "-exec", "rm", "-rf", "{}", "+")
	p.serve.Start()
}

func (p *project) git(args ...string) string {
	p.t.Helper()
	return testenv.Git(p.t, p.dir, args...)
}

// commitOn adds a commit to a branch, as a colleague would. It makes the branch from main if need be.
func (p *project) commitOn(branch string, changes files) string {
	p.t.Helper()
	if p.git("branch", "--list", branch) == "" {
		p.git("branch", branch)
	}
	p.git("checkout", "-q", branch)
	defer p.git("checkout", "-q", "main")
	return testenv.Commit(p.t, p.dir, changes)
}

// contents returns the files at a commit.
func (p *project) contents(commit string) files {
	found := files{}
	for name := range strings.SplitSeq(strings.Trim(p.git("ls-tree", "-r", "-z", "--name-only", commit), "\x00"), "\x00") {
		found[name] = p.git("show", commit+":"+name)
	}
	return found
}

func (p *project) parents(commit string) []string {
	return strings.Fields(p.git("show", "-s", "--format=%P", commit))
}

type pushed struct{ Branch, Commit, Hint string }

func pushArgs(turn rig.Turn, args []rig.Args) rig.Args {
	return with(rig.Args{"context_id": turn.ContextID, "branch": "work"}, args...)
}

// push pushes a turn's conversation to agentshim/work, and checks that the branch is then at the pushed commit.
func (p *project) push(turn rig.Turn, args ...rig.Args) (result pushed) {
	p.t.Helper()
	p.Decode("push_branch", pushArgs(turn, args), &result)
	rig.Equal(p.t, p.git("rev-parse", result.Branch), result.Commit)
	return result
}

// refuses checks that a push is refused with the given words, and that no branch has moved.
func (p *project) refuses(turn rig.Turn, args rig.Args, words ...string) {
	p.t.Helper()
	before := p.git("for-each-ref")
	p.Refuses("push_branch", pushArgs(turn, []rig.Args{args}), words...)
	rig.Equal(p.t, p.git("for-each-ref"), before)
}

func (p *project) diff(turn rig.Turn, since string) string {
	p.t.Helper()
	return p.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "diff", "since": since})
}

// applied applies a patch to a tree, and returns the resulting tree.
func (p *project) applied(tree, patch string) string {
	p.t.Helper()
	file := filepath.Join(p.dir, ".git", "patch")
	testenv.Write(p.t, file, patch)
	p.git("read-tree", tree)
	defer p.git("read-tree", "HEAD")
	p.git("apply", "--cached", "--allow-empty", "--whitespace=nowarn", file)
	return p.git("write-tree")
}

// wantPushed pushes, and checks that the branch and the whole conversation's diff both give these files.
func (p *project) wantPushed(turn rig.Turn, want files) pushed {
	p.t.Helper()
	result := p.push(turn)
	rig.Equal(p.t, p.contents(result.Commit), want)
	rig.Equal(p.t, p.contents(p.applied(p.base, p.diff(turn, "start"))), want)
	return result
}

// run has the agent run a script, which must succeed.
func run(t *testing.T, talk *rig.Conversation, script string) rig.Turn {
	t.Helper()
	turn := talk.Say("[[shell set -e; " + script + "; echo script-ended]]")
	rig.Contains(t, turn.Output, "script-ended")
	return turn
}
