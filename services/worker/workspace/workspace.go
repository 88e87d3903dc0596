// Package workspace manages the conversations' files on a worker's disk.
//
// A WorkerDir holds a Dir for each conversation. A Workspace fills that directory, by a restore or a clone, and a Watch
// stores what a turn has changed. An agent works either in the private workspace inside the Dir, or in a directory of
// the user's that the Policy allows. The Janitor and the Trimmer delete directories again.
//
// Nothing here keeps a conversation's checkpoint. Each step takes it as an argument, and returns it if it changes it.
package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

const (
	// maxPathsInNote bounds the paths that a note quotes as examples.
	maxPathsInNote = 5
	// MaxListedPaths bounds a list of changed paths in a record or a prompt.
	MaxListedPaths = 200
)

// Workspace is a conversation's directory, with what is known of how it compares with the stored files.
// It is kept between turns, so that a follow-up has nothing to read again. One job at a time may use it.
type Workspace struct {
	Transcript *Transcript

	dir Dir
	// userDir is the user's directory that the agent works in, or "" for a private workspace.
	userDir string
	// files is the private workspace, and is nil if there is a userDir.
	files        *snapshot.Tree
	blobs        blob.Store
	changesOwner string
	// tracker is nil until trackerFor is called.
	tracker *changes.Tracker
	// missing are the folders that a restore could not bring back, until the agent has been told.
	missing []string
}

// Owners name the owners of the blobs that a workspace stores. A blob is deleted with its owner.
type Owners struct {
	Transcript string
	Files      string
	Changes    string
}

// New returns a workspace that knows nothing of what dir holds.
func New(dir Dir, key launcher.Key, blobs blob.Store, owners Owners) *Workspace {
	w := &Workspace{dir: dir, userDir: key.Directory, blobs: blobs, changesOwner: owners.Changes}
	about := key.Launcher.Agent
	w.Transcript = &Transcript{tree: &snapshot.Tree{
		Blobs:  blobs,
		Owner:  owners.Transcript,
		Anchor: dir.Home(),
		Dir:    about.TranscriptIn(w.Path()),
		Logs:   !about.Foreign,
		Only:   about.TranscriptFiles,
	}}
	if w.isPrivate() {
		settings := key.Launcher.Settings
		w.files = &snapshot.Tree{
			Blobs:    blobs,
			Owner:    owners.Files,
			Anchor:   dir.Work(),
			Dir:      ".",
			LeaveOut: settings.LeaveOut,
			MaxBytes: int64(settings.MaxWorkspaceMB) << 20,
		}
	}
	return w
}

// Path returns the directory that the agent works in.
func (w *Workspace) Path() string { return cmp.Or(w.userDir, w.dir.Work()) }

func (w *Workspace) isPrivate() bool { return w.userDir == "" }

// Missing returns the folders that a restore could not bring back, and that the agent has yet to be told of.
func (w *Workspace) Missing() []string { return w.missing }

// ForgetMissing is called once the agent has been told.
func (w *Workspace) ForgetMissing() { w.missing = nil }

// trackerFor returns the tracker of the workspace's changes. The first call makes it, starting at the checkpoint.
func (w *Workspace) trackerFor(j Job, checkpoint job.Checkpoint) (*changes.Tracker, error) {
	if w.tracker != nil {
		return w.tracker, nil
	}
	where := w.gitView(j.settings(), checkpoint)
	shadow, err := git.NewShadow(j.settings(), where)
	if err != nil {
		return nil, job.AsError(err, job.WorkspaceError)
	}
	w.tracker = &changes.Tracker{
		Shadow:  shadow,
		Blobs:   w.blobs,
		Owner:   w.changesOwner,
		Private: where.Private,
		Base:    where.Base,
		Chain:   checkpoint.Changes,
	}
	return w.tracker, nil
}

// gitView says how the worker's git may look at the files. It is confined as the agent is, and reads the same git config.
func (w *Workspace) gitView(settings *config.Settings, checkpoint job.Checkpoint) git.Location {
	where := git.Location{
		Dir:      w.Path(),
		State:    w.dir.shadow(),
		Confine:  settings.Isolation == config.IsolateContext,
		LeaveOut: settings.LeaveOut,
		HomeEnv:  map[string]string{"HOME": settings.Home(), "XDG_CONFIG_HOME": settings.Env["XDG_CONFIG_HOME"]},
	}
	if where.Confine {
		where.HomeEnv = map[string]string{"HOME": w.dir.Home()}
	}
	switch {
	case w.isPrivate():
		where.Within = w.dir.Work()
		where.Private = true
		where.Base = checkpoint.BaseCommit
	case where.Confine:
		where.Within = config.RealPath(cmp.Or(settings.Workdir, w.userDir))
	}
	return where
}

// Job is what a workspace needs to know of the job that is using it.
type Job struct {
	// Key has the job's settings and permission.
	Key launcher.Key
	// Source is the repository that the workspace comes from, if any.
	Source job.Source
	// Remotes reaches repositories with the rights of the job's caller.
	Remotes git.Remotes
	// Timeout bounds a clone, and a set-up command.
	Timeout time.Duration
	Writers *Writers
	// Note adds a sentence to the job's result.
	Note func(sentence string)
}

func (j Job) settings() *config.Settings { return j.Key.Launcher.Settings }

func (j Job) notef(format string, args ...any) { j.Note(fmt.Sprintf(format, args...)) }

func (j Job) diffOptions(checkpoint job.Checkpoint) changes.Options {
	base := job.Source{Repo: j.Source.Repo, Ref: checkpoint.BaseCommit}
	return changes.Options{
		MaxBytes:  int64(j.settings().MaxDiffMB) << 20,
		FetchBase: func(ctx context.Context, into *git.Shadow) error { return j.Remotes.FetchBase(ctx, base, into) },
	}
}

// startStep starts the span and the time limit of a step that may take long. End takes the step's error.
func (j Job) startStep(ctx context.Context, name string) (_ context.Context, end func(error)) {
	ctx, span := telemetry.Start(ctx, name, trace.SpanKindInternal)
	ctx, cancel := context.WithTimeoutCause(ctx, j.Timeout, errors.New("it took too long (SHIM_JOB_TIMEOUT_S)"))
	return ctx, func(err error) {
		cancel()
		telemetry.End(span, err)
	}
}

// firstN returns at most n items from the start of a list.
func firstN[T any](items []T, n int) []T { return items[:min(len(items), n)] }
