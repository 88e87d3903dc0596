package prepared

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/panics"
	"github.com/agentshim/agentshim/services/worker/pool"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// files implements pool.Files. Its job has no refs, and belongs to no call.
type files struct {
	job   workspace.Job
	blobs blob.Store
}

func (f files) Fill(ctx context.Context, e *entry, pace pool.Pace) (_ string, err error) {
	l := f.job.Key.Launcher
	if readiness := l.KnownReadiness(); !readiness.Ready {
		return "", errors.New(readiness.Problem)
	}
	ctx, span := telemetry.Start(ctx, "prepare "+l.Agent.Name, trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	if err := f.update(ctx, e, pace); err != nil {
		return "", fmt.Errorf("%s: %w", repo.WithoutUser(f.job.Sources[0].Repo), err)
	}
	if waitForNextSecond(ctx, pace) {
		pace.Pause()
		_ = e.Workspace.Warm(ctx, f.job) // The end of the turn does what is left, and reports a failure.
	}
	return versionOf(e.Workspace.Heads()), nil
}

// update brings an entry's workspace to the heads that the remotes have now.
func (f files) update(ctx context.Context, e *entry, pace pool.Pace) error {
	j := forEntry(f.job, e, pace.Pause)
	heads, err := j.Resolve(ctx)
	if err != nil {
		return err
	}
	if versionOf(heads) == "" {
		return errors.New("there is no default branch")
	}
	pace.Pause()
	if err := f.bringTo(ctx, j, e, heads); err != nil {
		return err
	}
	return e.Workspace.MayUse(j) // Otherwise it would be deleted and made again without end.
}

// bringTo catches an entry's workspace up. If it has none, or that fails, it gets a new one.
func (f files) bringTo(ctx context.Context, j workspace.Job, e *entry, heads []git.Head) error {
	if e.Workspace != nil {
		hasOldCommits, err := catchUp(ctx, j, e, heads)
		if hasOldCommits {
			e.CloseCLI() // Nobody is waiting, and a new start leaves no trace in the conversation.
		}
		if err == nil || isFinal(ctx, err) {
			return err
		}
		e.CloseCLI()
		if err := e.Dir.Remove(); err != nil {
			return err
		}
	}
	return prepare(ctx, j, e, f.blobs, heads)
}

// waitForNextSecond waits until git can trust the times of the files that were just written, so that warming the workspace
// does not have to. It returns false if a job wants the workspace first.
func waitForNextSecond(ctx context.Context, pace pool.Pace) bool {
	select {
	case <-time.After(time.Until(time.Now().Truncate(time.Second).Add(time.Second))):
		return true
	case <-pace.Awaited:
	case <-ctx.Done():
	}
	return false
}

func (f files) Reset(ctx context.Context, e *entry) error {
	return changeWorkspace(e, func() error { return e.Workspace.Reset(ctx, forEntry(f.job, e, nil)) })
}

func (f files) Accepts(e *entry) bool {
	return e.Workspace != nil && e.Workspace.Heads() != nil && e.Workspace.MayUse(f.job) == nil
}

// forEntry returns a job whose set-ups first close the entry's CLI, and then call pause unless that is nil.
// Otherwise the CLI would lose its HOME, and could write to what is sealed.
func forEntry(j workspace.Job, e *entry, pause func()) workspace.Job {
	setups := *j.Setups
	setups.Before = func() {
		e.CloseCLI()
		if pause != nil {
			pause()
		}
	}
	j.Setups = &setups
	return j
}

// prepare gives an empty entry its workspace.
func prepare(ctx context.Context, j workspace.Job, e *entry, blobs blob.Store, heads []git.Head) error {
	e.Workspace = workspace.New(e.Dir, j.Key, blobs, workspace.Owners{})
	return changeWorkspace(e, func() error { return e.Workspace.Prepare(ctx, j, heads) })
}

// catchUp moves an entry's workspace to other heads, and closes its CLI if that has read a file which has changed.
// It reports whether the CLI is still there, and has read commits that are no longer the latest.
func catchUp(ctx context.Context, j workspace.Job, e *entry, heads []git.Head) (hasOldCommits bool, err error) {
	if slices.Equal(e.Workspace.Heads(), heads) {
		return false, nil
	}
	view := viewOf(e)
	commits := commitsOf(e)
	err = changeWorkspace(e, func() error {
		_, err := e.Workspace.CatchUp(ctx, j, heads)
		return err
	})
	if err != nil {
		return false, err
	}
	if viewOf(e) != view {
		e.CloseCLI()
	}
	return e.CLI != nil && e.CLI.ReadsCommits() && !slices.Equal(commitsOf(e), commits), nil
}

// viewOf describes what the entry's CLI would read of its workspace if it started now.
func viewOf(e *entry) string {
	if e.CLI == nil {
		return ""
	}
	return e.CLI.Key().View(e.Dir.Work(), commitsOf(e))
}

// commitsOf identifies what is checked out in an entry's workspace.
func commitsOf(e *entry) []string {
	var commits []string
	for _, head := range e.Workspace.Heads() {
		commits = append(commits, head.Branch, head.Commit)
	}
	return commits
}

// changeWorkspace calls change. If that fails or panics, nothing is known of the files any more, and the entry loses its workspace.
func changeWorkspace(e *entry, change func() error) error {
	err := panics.Catch(change)
	if err != nil {
		e.Workspace = nil
	}
	return err
}
