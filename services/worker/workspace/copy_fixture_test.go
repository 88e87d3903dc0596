package workspace

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/apply"
)

// laptop is a worker beside a folder of the user's, with one conversation in that folder or in a copy of it.
type laptop struct {
	*testWorker
	// root is what the policy allows, and project the user's folder in it.
	root, project string
	ws            *Workspace
	checkpoint    job.Checkpoint
}

// newLaptop runs a script that makes the user's folder.
func newLaptop(t *testing.T, script string) *laptop {
	l := &laptop{testWorker: newWorld(t).newWorker()}
	l.job.Writers = &Writers{}
	l.root = testenv.Dir(t)
	l.project = filepath.Join(l.root, "project")
	l.job.Policy = Policy{Root: l.root}
	testenv.Must(t, os.Mkdir(l.project, 0o755))
	l.user(script)
	return l
}

// user runs a script in the user's folder.
func (l *laptop) user(script string) string {
	l.t.Helper()
	return runScript(l.t, l.project, script)
}

// agent runs a script where the agent works, outside any turn.
func (l *laptop) agent(script string) string {
	l.t.Helper()
	return runScript(l.t, l.ws.Path(), script)
}

func runScript(t *testing.T, dir, script string) string {
	t.Helper()
	const helpers = "commit() { git add -A; git commit -qm \"${1:-a commit}\"; }\ninit() { git init -q -b main; commit first; }\n"
	command := exec.Command("sh", "-ec", helpers+script)
	command.Dir = dir
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		"GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.com"}
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// tryIsolate begins a conversation in a copy of a folder, which is relative to the project.
func (l *laptop) tryIsolate(folder string) (err error) {
	dir, err := l.job.Policy.Choose(job.Request{Directory: filepath.Join(l.project, folder)}, job.Workspace{})
	testenv.Must(l.t, err)
	l.job.Key.Directory = ""
	l.job.Key.Origin, l.job.Key.Subfolder, err = l.job.Policy.ChooseCopy(job.Request{Isolate: true}, job.Workspace{}, dir)
	testenv.Must(l.t, err)
	l.ws = l.open(l.dir.NewDir())
	l.checkpoint, err = l.ws.CopyIfNeeded(l.t.Context(), l.job, job.Checkpoint{})
	return err
}

func (l *laptop) isolate(folder string) *laptop {
	l.t.Helper()
	testenv.Must(l.t, l.tryIsolate(folder))
	return l
}

// inPlace begins a conversation in a folder of the project itself.
func (l *laptop) inPlace(folder string) *laptop {
	l.job.Key.Directory = filepath.Join(l.project, folder)
	l.ws = l.open(l.dir.NewDir())
	testenv.Must(l.t, l.ws.dir.Create())
	return l
}

// say runs a script as the conversation's next turn, and returns its changes.
func (l *laptop) say(script string) *job.Changes {
	l.t.Helper()
	saved := l.turn(l.ws, l.checkpoint, script)
	if saved.Changes == nil {
		l.t.Fatalf("the changes are not known: %q", l.notes)
	}
	l.checkpoint = saved.Checkpoint
	l.checkpoint.WorkspacePath = l.ws.Path()
	return saved.Changes
}

// move restores the conversation in a new directory, as a fork or an eviction does.
func (l *laptop) move() {
	l.t.Helper()
	testenv.Must(l.t, l.ws.dir.Remove())
	l.ws = l.open(l.dir.NewDir())
	testenv.Must(l.t, l.ws.Restore(l.t.Context(), l.job, l.checkpoint))
	var err error
	l.checkpoint, err = l.ws.CopyIfNeeded(l.t.Context(), l.job, l.checkpoint)
	testenv.Must(l.t, err)
}

func (l *laptop) tryApply(changes *job.Changes, reverse bool) (apply.Result, error) {
	place := job.Workspace{Directory: l.job.Key.Directory, Origin: l.job.Key.Origin}
	request := apply.Request{Changes: changes.Head, Reverse: reverse, Earlier: l.checkpoint.Applied}
	_, result, err := Apply(l.t.Context(), l.job, l.dir.NewDir(), l.blobs, place, request)
	if err == nil {
		l.checkpoint.Applied = &job.Applied{Changes: changes.Head, Undone: reverse}
	}
	return result, err
}

func (l *laptop) apply(changes *job.Changes) apply.Result {
	l.t.Helper()
	result, err := l.tryApply(changes, false)
	testenv.Must(l.t, err)
	return result
}

func (l *laptop) undo(changes *job.Changes) apply.Result {
	l.t.Helper()
	result, err := l.tryApply(changes, true)
	testenv.Must(l.t, err)
	return result
}

// wantRefused checks that an apply fails with those words, and changes nothing.
func (l *laptop) wantRefused(changes *job.Changes, words string) {
	l.t.Helper()
	before := runScript(l.t, l.root, listAll)
	if _, err := l.tryApply(changes, false); err == nil || !strings.Contains(err.Error(), words) {
		l.t.Errorf("the error is %v, want one with %s", err, words)
	}
	wantSame(l.t, runScript(l.t, l.root, listAll), before)
}

// These scripts list a folder's entries with their modes, targets and contents: all of them, and all outside .git.
const (
	listAll   = `find . -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort`
	listFiles = `find . -mindepth 1 -name .git -prune -o -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort`
)

func wantSame(t testenv.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}

func wantPaths(t *testing.T, got []string, want string) {
	t.Helper()
	wantSame(t, strings.Join(got, " "), want)
}

func wantMention(t *testing.T, sentences []string, words string) {
	t.Helper()
	if !strings.Contains(strings.Join(sentences, " "), words) {
		t.Errorf("%q do not mention %s", sentences, words)
	}
}
