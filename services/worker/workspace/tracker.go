package workspace

import (
	"cmp"
	"context"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/changes"
)

// trackerFor returns the tracker of the workspace's changes. The first call makes it, starting at the checkpoint.
func (w *Workspace) trackerFor(j Job, checkpoint job.Checkpoint) (*changes.Tracker, error) {
	if w.tracker != nil {
		return w.tracker, nil
	}
	where := w.gitView(j.settings())
	if w.isPrivate() {
		where.Mounts = j.Mounts(checkpoint)
	}
	where.KeepsObjects = j.Resumes != nil
	view, err := shadow.New(j.settings(), where)
	if err != nil {
		return nil, job.AsError(err, job.WorkspaceError)
	}
	w.tracker = &changes.Tracker{
		Shadow:  view,
		Blobs:   w.blobs,
		Owner:   w.changesOwner,
		Private: where.Private && !where.Copy,
		Copy:    where.Copy,
		Chain:   checkpoint.Changes,
	}
	return w.tracker, nil
}

// Mounts returns the repositories of a private workspace at a checkpoint. The first release recorded only the commit of its one.
// So does an import, whose repository may have no address.
func (j Job) Mounts(checkpoint job.Checkpoint) []job.Mount {
	isUsers := j.Key.Directory != "" || j.Key.Origin != ""
	if len(checkpoint.Mounts()) > 0 || checkpoint.BaseCommit == "" || isUsers {
		return checkpoint.Mounts()
	}
	base := job.Base{Commit: checkpoint.BaseCommit}
	if len(j.Sources) > 0 {
		base.Repo = j.Sources[0].Repo
	}
	return []job.Mount{{Base: base}}
}

// gitView says how the worker's git may look at the files. It is confined as the agent is, and reads the same git config.
func (w *Workspace) gitView(settings *config.Settings) shadow.Location {
	if !w.isPrivate() {
		return w.dir.userDirView(settings, w.userDir)
	}
	where := w.dir.gitView(settings, w.dir.Work())
	where.Within = w.dir.Work()
	where.Private = true
	where.Copy = w.copy != nil
	where.History = w.dir.History()
	return where
}

func (d Dir) userDirView(settings *config.Settings, userDir string) shadow.Location {
	where := d.gitView(settings, userDir)
	if where.Confine {
		where.Within = config.RealPath(cmp.Or(settings.Workdir, userDir))
	}
	return where
}

// originView is userDirView for a folder that is copied whole, so that a repository above it does not count.
func (d Dir) originView(settings *config.Settings, origin string) shadow.Location {
	where := d.userDirView(settings, origin)
	if top, _ := where.FindTop(); top != origin {
		where.Within = origin
	}
	return where
}

func (d Dir) gitView(settings *config.Settings, folder string) shadow.Location {
	where := shadow.Location{
		Dir:      folder,
		State:    d.shadow(),
		Confine:  settings.Isolation == config.IsolateContext,
		LeaveOut: settings.LeaveOut,
		HomeEnv:  map[string]string{"HOME": settings.Home(), "XDG_CONFIG_HOME": settings.Env["XDG_CONFIG_HOME"]},
	}
	if where.Confine {
		where.HomeEnv = map[string]string{"HOME": d.Home()}
	}
	if d.pod != nil {
		where.Container = d.pod.Tools
	}
	return where
}

func (j Job) diffOptions() changes.Options {
	return changes.Options{
		MaxBytes: int64(j.settings().MaxDiffMB) << 20,
		IsStep:   j.isStep,
		FetchBase: func(ctx context.Context, base job.Base, into *shadow.Shadow) error {
			return j.Remotes.FetchBase(ctx, job.Source{Repo: base.Repo, Ref: base.Commit}, into)
		},
	}
}
