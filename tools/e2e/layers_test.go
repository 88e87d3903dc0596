package e2e_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// wantAfterMoves checks what a script prints on a new worker that can check the repository out, and then on one that cannot.
func (p *splitProject) wantAfterMoves(talk *rig.Conversation, last *rig.Service, script, want string) {
	p.t.Helper()
	last.Stop()
	second := p.rig.OrdinaryWorker("claude")
	rig.Contains(p.t, run(p.t, talk, script).Output, want)
	second.Stop()
	testenv.Must(p.t, os.RemoveAll(p.dir))
	p.rig.OrdinaryWorker("claude")
	rig.Contains(p.t, run(p.t, talk, script).Output, want)
}

func TestAMovedFolderStoresNoContentAndGitsIndexSurvivesAMove(t *testing.T) {
	p := newSplitProject(t, bulkyFiles())
	p.rig.Env["SHIM_MAX_WORKSPACE_MB"] = "1"
	talk := p.talk()
	first := p.rig.OrdinaryWorker("claude")
	// That is more than the limit, so the turn is saved only if the moved files store nothing.
	run(t, talk, "mkdir moved; git mv dir1* dir2* dir3* moved; git commit -qm moved")
	run(t, talk, "echo staged > a; git add a; echo edited > a; echo new > new; git add -N new; git update-index --skip-worktree dir0/file0")

	// diff-files goes by the index's stat data alone, so it names each file that git would have to read.
	script := "git diff-files --name-only -- . :!moved | xargs; git --no-optional-locks status -s; git show :a; git ls-files -t dir0/file0"
	p.wantAfterMoves(talk, first, script, "a new\nMM a\n A new\nstaged\nS dir0/file0\n")
}

func TestSetUpOutputIsStoredOnlyOnceEditedAndTheEditOutlivesAMove(t *testing.T) {
	p := newSplitProject(t, files{"lock": "1\n", ".gitignore": "/out\n"})
	const setUp = "mkdir -p out; head -c 1000000 /dev/urandom > out/built; echo default > out/config; echo 2 > lock"
	withFile(p.rig, "SHIM_AGENTS_FILE", fmt.Sprintf("repos:\n  - url: %s\n    setup: %q\n", p.url, setUp))
	talk := p.talk()
	first := p.rig.Worker("claude")
	wantBetween(t, "an edit to set-up output", p.stores(func() {
		run(t, talk, "echo edited > out/config; git checkout -q lock")
	}), 1, 64<<10)
	p.wantAfterMoves(talk, first, "cat out/config lock; wc -c < out/built", "edited\n1\n1000000\n")
}
