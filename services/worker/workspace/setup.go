package workspace

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
	"github.com/agentshim/agentshim/services/worker/setup"
)

// Setups says how a job's checkouts are set up.
type Setups struct {
	// Cache shares the commands' output between a worker's workspaces.
	Cache *setup.Cache
	// OnlyCopy fails a set-up whose command would have to run.
	OnlyCopy bool
	// Before, if set, is called before each set-up. It must end any process that uses the workspace.
	Before func()
}

// SetupError marks the failure of a set-up command, which another checkout of the same commit would not mend.
type SetupError struct{ Err error }

func (e *SetupError) Error() string { return e.Err.Error() }

func (e *SetupError) Unwrap() error { return e.Err }

// setupState is what a workspace knows of its set-up.
type setupState struct {
	// outputs go by the paths of the repositories that have been set up here.
	outputs map[string]setup.Output
	// tools describes the programs that were installed then.
	tools string
	// excluded says that .git/info/exclude names some of the output.
	excluded bool
	// edited says that files which git tracks were changed.
	edited bool
	// used says that an agent has worked here, so that nothing from here may ever be sealed.
	used bool
}

func (j Job) setups() Setups {
	if j.Setups == nil {
		return Setups{Cache: &setup.Cache{}}
	}
	return *j.Setups
}

// hasSetup reports whether any of the job's repositories has a set-up command.
func (j Job) hasSetup() bool {
	return slices.ContainsFunc(j.Sources, func(source job.Source) bool { return j.settings().Repo(source.Repo).Setup != "" })
}

// setUp gives each pristine checkout the output of its set-up command, and keeps that out of diffs and pushes.
// It replaces all that is in HOME.
func (w *Workspace) setUp(ctx context.Context, j Job, checkpoint job.Checkpoint) error {
	w.setup = setupState{outputs: map[string]setup.Output{}, tools: j.Key.Launcher.Tools(), used: w.setup.used}
	return w.setUpEach(ctx, j, checkpoint, func(ctx context.Context, mount job.Mount, view *shadow.Shadow) (err error) {
		target := w.setupTarget(j, mount, w.reachableMounts(mount, checkpoint), view)
		w.setup.outputs[mount.Path], err = j.setups().Cache.SetUp(ctx, target)
		return err
	})
}

// setUpAfterReset is setUp for a workspace that has been reset, and may still have the output. It runs no command.
func (w *Workspace) setUpAfterReset(ctx context.Context, j Job, checkpoint job.Checkpoint) error {
	w.setup.used = true
	return w.setUpEach(ctx, j, checkpoint, func(ctx context.Context, mount job.Mount, _ *shadow.Shadow) error {
		return j.setups().Cache.Refill(ctx, w.setup.outputs[mount.Path], w.dir.place(mount.Path).Work, w.dir.Home())
	})
}

// IsWorthResetting reports whether the workspace was checked out here, whole and at its default branches, and could be
// set up again without running a command.
func (w *Workspace) IsWorthResetting() bool {
	for _, output := range w.setup.outputs {
		if !output.IsSealed() {
			return false
		}
	}
	hasChosenRef := slices.ContainsFunc(w.checkouts, func(c checkout) bool { return !c.Head.IsDefault })
	return len(w.checkouts) > 0 && !hasChosenRef && w.CheckWhole() == nil
}

// HasOutdatedTools reports whether the workspace was set up before a program on the PATH was installed, upgraded or removed.
func (w *Workspace) HasOutdatedTools(j Job) bool {
	return len(w.setup.outputs) > 0 && w.setup.tools != j.Key.Launcher.Tools()
}

// setUpEach calls one for each repository that has a set-up command. Each call finds HOME empty, so that no repository
// has a say in what is sealed for another. In the end HOME has what all of them have put there.
func (w *Workspace) setUpEach(
	ctx context.Context, j Job, checkpoint job.Checkpoint, one func(context.Context, job.Mount, *shadow.Shadow) error,
) (err error) {
	mounts := j.mountsWithSetup(checkpoint)
	if len(mounts) == 0 {
		return nil
	}
	if before := j.setups().Before; before != nil {
		before()
	}
	ctx, end := j.startStep(ctx, "setup")
	defer func() { end(err) }()
	if err := w.dir.allowSetup(ctx); err != nil {
		return err
	}
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return err
	}
	homes := homeStash{home: w.dir.Home(), dir: filepath.Join(w.dir.Path, "homes")}
	if err := homes.reset(); err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	for i, mount := range mounts {
		if i > 0 {
			err = homes.push()
		}
		if err == nil {
			err = one(ctx, mount, tracker.Shadow.In(mount))
		}
		if err != nil {
			return asSetupFailure(err)
		}
	}
	if err := homes.merge(ctx); err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	if w.setup.excluded, err = ignoreSetupOutput(ctx, j, tracker.Shadow, nil); err != nil {
		return err
	}
	w.setup.edited, err = beginAfterSetup(ctx, j, tracker)
	return err
}

func asSetupFailure(err error) error {
	if _, hasCode := errors.AsType[*job.Error](err); hasCode {
		return err
	}
	return job.Errorf(job.WorkspaceError, "the repository could not be set up: %v", err)
}

func (j Job) mountsWithSetup(checkpoint job.Checkpoint) []job.Mount {
	mounts := slices.Clone(j.Mounts(checkpoint))
	return slices.DeleteFunc(mounts, func(mount job.Mount) bool { return j.settings().Repo(mount.Base.Repo).Setup == "" })
}

// needsSetupAgain reports whether a catch-up that has changed those paths has outdated a set-up.
func (w *Workspace) needsSetupAgain(j Job, changed []string) bool {
	return slices.ContainsFunc(w.checkouts, func(c checkout) bool {
		output, isSetUp := w.setup.outputs[c.Path]
		return isSetUp && output.IsOutdatedBy(c.Key, pathsIn(c.Path, changed), j.settings().Repo(c.Head.Address))
	})
}

// undoSetup leaves only the pristine checkouts, for setUp to be called again after a catch-up that has changed those paths.
// After an error, the workspace is of no use.
func (w *Workspace) undoSetup(j Job, changed []string) error {
	switch {
	case w.setup.excluded:
		return errors.New("the set-up's output cannot be taken out of .git/info/exclude")
	case w.setup.used:
		return errors.New("the set-up had better run in a new checkout, where its output can be sealed")
	}
	if before := j.setups().Before; before != nil {
		before()
	}
	for mountPath, output := range w.setup.outputs {
		if err := output.Undo(w.dir.place(mountPath).Work, pathsIn(mountPath, changed)); err != nil {
			return err
		}
	}
	return nil
}

// pathsIn returns those of a workspace's paths that lie in a repository's folder, relative to that.
func pathsIn(mountPath string, paths []string) []string {
	if mountPath == "" {
		return paths
	}
	var inside []string
	for _, name := range paths {
		if rest, found := strings.CutPrefix(name, mountPath+"/"); found {
			inside = append(inside, rest)
		}
	}
	return inside
}
