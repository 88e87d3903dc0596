package e2e_test

import (
	"os"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// showOwnWork prints the files, the commits with their patches, the index and the stash.
const showOwnWork = "cat a b topic loose; git log -p -2 --format=%H%s; git log -1 --format=%H side; git ls-tree -r --long side; " +
	"git status --porcelain; git stash list -p"

// beginWithOwnWork returns a conversation whose commits need objects from a branch, and from before its base.
func beginWithOwnWork(t *testing.T) (p *project, talk *rig.Conversation, shown string) {
	p = newProject(t, files{"a": "oldest\n"})
	p.commitOn("topic", files{"topic": "from the topic branch\n"})
	testenv.Commit(t, p.dir, files{"a": "older\n"})
	p.base = testenv.Commit(t, p.dir, files{"a": "base\n"})
	talk = p.talk()
	run(t, talk, "git checkout -q -b side origin/topic; echo side > side; git add -A; git commit -qm side; git checkout -q main; "+
		"echo own > b; git add -A; git commit -qm own; git cherry-pick origin/topic")
	run(t, talk, "echo stashed > b; git stash -q; git checkout -q main~4 -- a; echo loose > loose")
	shown = run(t, talk, showOwnWork).Output
	rig.Contains(t, shown, "oldest", "from the topic branch", "+stashed")
	return p, talk, shown
}

func TestFilesAndOwnCommitsRestoreAfterTheRemoteWasDeleted(t *testing.T) {
	p, talk, shown := beginWithOwnWork(t)
	testenv.Must(t, os.RemoveAll(p.dir))
	p.move()
	turn := run(t, talk, showOwnWork)
	rig.Equal(t, turn.Output, shown)
	rig.Contains(t, turn.Hint, "shallow clone")

	turn = run(t, talk, "git fsck --no-dangling; git add -A; git commit -qm more; git gc -q; echo last > c")
	rig.Equal(t, turn.ChangedFiles, []string{"c"})
	rig.Contains(t, p.diff(turn, "start"), "-base\n+oldest", "+own", "+last")
	p.move()
	fork := p.Talk("claude", rig.Args{"fork_from": turn.ContextID})
	rig.Contains(t, run(t, fork, "git log --format=%s; cat c").Output, "more", "own", "last")
}

func TestFilesAndOwnCommitsRestoreAfterTheRemoteWasForcePushed(t *testing.T) {
	p, talk, shown := beginWithOwnWork(t)
	p.git("checkout", "-q", "--orphan", "rewritten")
	p.git("commit", "-qm", "all history is gone")
	p.git("branch", "-qD", "main", "topic")
	p.git("branch", "-qm", "main")
	p.git("reflog", "expire", "--expire=now", "--all")
	p.git("gc", "-q", "--prune=now")
	p.move()
	turn := run(t, talk, showOwnWork+"; git fsck --no-dangling")
	rig.Equal(t, turn.Output, shown)
	p.refuses(turn, nil, "no longer has", "diff")
}

func TestHistoryAndPushesSurviveAnAmendedBase(t *testing.T) {
	p, talk, shown := beginWithOwnWork(t)
	p.git("commit", "-q", "--amend", "-m", "amended")
	p.git("reflog", "expire", "--expire=now", "--all")
	p.git("gc", "-q", "--prune=now")
	p.move()
	rig.Equal(t, run(t, talk, showOwnWork).Output, shown)
	turn := run(t, talk, "git fsck --no-dangling; git rev-list --count HEAD; git blame -s topic")
	rig.Contains(t, turn.Output, "5\n")
	rig.Equal(t, p.parents(p.push(turn).Commit), []string{p.base})
}
