package workspace

import (
	"context"
	"errors"
)

// Reset makes a used workspace prepared again, for the same caller's next task. Nothing of the last job is left in the files,
// in .git, in HOME or in the shadow. No process may be using the workspace. After an error, it is of no use.
func (w *Workspace) Reset(ctx context.Context, j Job) (err error) {
	ctx, end := j.startStep(ctx, "reset")
	defer func() { end(err) }()
	if len(w.checkouts) == 0 {
		return errors.New("the workspace was not checked out here")
	}
	w.unused = false
	w.setup.used = true
	w.notices = nil
	w.forgetTracker()
	w.newHomeTrees(j.Key, Owners{})
	w.Assign(Owners{})
	if err := errors.Join(w.dir.removeRecords(), emptyDir(w.dir.Home())); err != nil {
		return err
	}
	if err := w.files.Reset(ctx, func(ctx context.Context, paths []string) error { return w.putBack(ctx, j, paths) }); err != nil {
		return err
	}
	if err := w.beginAtCheckouts(j); err != nil {
		return err
	}
	return w.finishPreparing(ctx, j, w.setUpAfterReset)
}

// putBack writes missing files again, as they were checked out.
func (w *Workspace) putBack(ctx context.Context, j Job, paths []string) error {
	for _, c := range w.checkouts {
		inside := pathsIn(c.Path, paths)
		if len(inside) == 0 {
			continue
		}
		if err := j.Remotes.PutBack(ctx, c.Checkout, w.dir.place(c.Path), inside); err != nil {
			return err
		}
	}
	return nil
}
