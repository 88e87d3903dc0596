package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/apply"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

// Apply writes stored changes to the user's directory that a workspace works in, or is a copy of. scratch is a directory that
// nothing else uses. It returns the folder that the result's paths are relative to.
func Apply(
	ctx context.Context, j Job, scratch Dir, blobs blob.Store, place job.Workspace, request apply.Request,
) (top string, _ apply.Result, _ error) {
	settings := j.settings()
	dir := place.UserFolder()
	root, err := j.Policy.open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return "", apply.Result{}, fmt.Errorf("%s is gone: put it back, or give the job's diff to `git apply` elsewhere", dir)
	}
	if err != nil {
		return "", apply.Result{}, err
	}
	defer root.Close()
	dir = filepath.Clean(root.Name())
	rights, err := j.rightsIn(dir)
	if err := errors.Join(err, scratch.Create()); err != nil {
		return "", apply.Result{}, err
	}
	unlock, err := apply.Lock(ctx, dir, filepath.Join(settings.WorkersDir(), "apply.lock"))
	if err != nil {
		return "", apply.Result{}, err
	}
	defer unlock()
	leave := j.Writers.enter(dir)
	defer leave()

	where := scratch.userDirView(settings, dir)
	if place.Origin != "" {
		where = scratch.originView(settings, dir)
	}
	view, err := shadow.New(settings, where)
	if err != nil {
		return "", apply.Result{}, err
	}
	result, err := apply.Apply(ctx, apply.Folder{Root: root, View: view, Rights: rights}, blobs, request)
	return view.Top(), result, err
}
