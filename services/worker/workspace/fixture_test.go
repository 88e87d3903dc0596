package workspace

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/bases"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workertest"
)

// world is the remotes and the stores that a test's workers share.
type world struct {
	t *testing.T
	// remotes holds the repositories, each under its name.
	remotes  string
	sources  []job.Source
	blobs    *blobtest.Memory
	registry *failingRegistry
}

// failingRegistry stores no base while broken is set.
type failingRegistry struct {
	workertest.Registry
	broken atomic.Bool
}

func (r *failingRegistry) NewBaseOwner(ctx context.Context) (string, error) {
	if r.broken.Load() {
		return "", blob.ErrUnreachable
	}
	return r.Registry.NewBaseOwner(ctx)
}

// quietWorker never has a job on its way to the model.
type quietWorker struct{}

func (quietWorker) Wait(context.Context, <-chan struct{}) {}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return &world{t: t, remotes: testenv.Dir(t), blobs: blobtest.NewMemory(), registry: &failingRegistry{}}
}

// addRepository makes a remote for a path of the workspace, and returns its folder. Without files, it has no commit.
func (w *world) addRepository(mountPath string, files map[string]string) string {
	dir := filepath.Join(w.remotes, "remote-"+mountPath)
	if files == nil {
		testenv.Git(w.t, w.remotes, "init", "-q", "-b", "main", dir)
	} else {
		testenv.Commit(w.t, dir, files)
	}
	w.sources = append(w.sources, job.Source{Repo: "file://" + dir, Path: mountPath})
	return dir
}

// testWorker has a disk of its own.
type testWorker struct {
	*world
	dir   *WorkerDir
	job   Job
	notes []string
}

func (w *world) newWorker() *testWorker {
	settings := workertest.Settings(w.t, map[string]string{"SHIM_ALLOWED_REPOS": "file://" + w.remotes})
	dir, err := LockWorkerDir(settings.WorkersDir(), workertest.Name)
	testenv.Must(w.t, err)
	l, err := launcher.New(workertest.Agent(nil), settings, launcher.Site{ProbeRoot: dir.Path})
	testenv.Must(w.t, err)
	w.t.Cleanup(func() {
		l.Close()
		_ = dir.Unlock()
	})
	worker := &testWorker{world: w, dir: dir}
	worker.job = Job{
		Key:      launcher.Key{Launcher: l, Permission: job.Edit},
		Sources:  w.sources,
		Remotes:  git.Remotes{Settings: settings, Access: job.RepoAccess{All: true}, Guard: git.SystemGuard(), Cache: dir.Repos()},
		Timeout:  time.Minute,
		Bases:    bases.NewKeeper(dir.Bases(), w.blobs, quietWorker{}),
		Registry: w.registry,
		Note:     func(sentence string) { worker.notes = append(worker.notes, sentence) },
	}
	return worker
}

// open returns a workspace that knows nothing of its directory.
func (w *testWorker) open(dir Dir) *Workspace {
	return New(dir, w.job.Key, w.blobs, Owners{Transcript: "transcript", Files: "files", Changes: "changes"})
}

func (w *testWorker) heads() []git.Head {
	w.t.Helper()
	heads, err := w.job.Resolve(w.t.Context())
	testenv.Must(w.t, err)
	return heads
}

func (w *testWorker) prepare() *Workspace {
	w.t.Helper()
	ws := w.open(w.dir.NewDir())
	testenv.Must(w.t, ws.Prepare(w.t.Context(), w.job, w.heads()))
	return ws
}

// tryTurn runs a script as a turn, and saves it.
func (w *testWorker) tryTurn(ws *Workspace, checkpoint job.Checkpoint, script string) (Saved, error) {
	w.t.Helper()
	watch, err := ws.Watch(w.t.Context(), w.job, checkpoint)
	testenv.Must(w.t, err)
	defer watch.Close()
	shell(w.t, ws, script)
	saved, err := watch.Save(w.t.Context(), checkpoint, script != "")
	saved.Checkpoint.Unsaved = err != nil
	saved.Checkpoint.Revision = job.NewToken()
	return saved, err
}

func (w *testWorker) turn(ws *Workspace, checkpoint job.Checkpoint, script string) Saved {
	w.t.Helper()
	saved, err := w.tryTurn(ws, checkpoint, script)
	testenv.Must(w.t, err)
	return saved
}

// firstTurn has a new conversation adopt a prepared workspace.
func (w *testWorker) firstTurn(ws *Workspace, script string) Saved {
	w.t.Helper()
	return w.turn(ws, ws.Adopt(w.job, job.Checkpoint{}), script)
}

// wantRestored restores a checkpoint, and checks what contentsOf then says.
func (w *testWorker) wantRestored(ws *Workspace, checkpoint job.Checkpoint, want string) {
	w.t.Helper()
	testenv.Must(w.t, ws.Restore(w.t.Context(), w.job, checkpoint))
	if got := contentsOf(w.t, ws); got != want {
		w.t.Fatalf("the restored workspace is:\n%s\nwant:\n%s", got, want)
	}
}

func shell(t *testing.T, ws *Workspace, script string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-ec", script)
	command.Dir = ws.Path()
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + ws.dir.Home(), "GIT_CONFIG_NOSYSTEM=1", "GIT_OPTIONAL_LOCKS=0",
		"GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.com"}
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// contentsOf lists the files with their content, and what git says of each repository.
func contentsOf(t *testing.T, ws *Workspace) string {
	t.Helper()
	return shell(t, ws, `find . -name .git -prune -o -type f -exec cksum {} + -o -print | sort
		for repository in $(find . -name .git -prune | sort); do
			git -C $repository/.. status -s
			git -C $repository/.. branch --format='%(HEAD) %(refname) %(objectname)'
		done`)
}
