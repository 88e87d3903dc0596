package workspace

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

// Policy says which of the user's folders a turn may work in.
type Policy struct {
	// Root is the default folder, which any other must lie under. Empty allows none.
	Root string
	// Open allows folders outside Root, and PrivateByDefault keeps Root from being the default.
	Open, PrivateByDefault bool
	// Off are paths that a folder must neither hold nor lie in.
	Off []string
}

// Choose returns the real path of the folder for a turn, or "" for a private workspace.
// The folder asked for may be empty, or relative to the root. A context keeps the one that it began in, while that exists.
func (p Policy) Choose(request job.Request, place job.Workspace) (string, error) {
	requested := request.Directory
	begun := place.Folder != "" || place.Private
	if source := request.Source; source.Repo != "" {
		if begun && (!repo.Same(source.Repo, place.Source.Repo) || source.Ref != "" && source.Ref != place.Source.Ref) {
			return "", job.Errorf(job.WorkspaceError, "this context keeps the workspace that it began with: leave repo and ref out, or begin a new context")
		}
		return "", nil
	}
	if requested == "" && (begun && place.Directory == "" || !begun && (p.Root == "" || p.PrivateByDefault)) {
		return "", nil
	}
	if place.Directory != "" && isMissing(place.Directory) {
		return p.relocate(place.Directory, requested)
	}
	if place.Directory != "" {
		place.Directory = config.RealPath(place.Directory) // it may have been moved, with a link left behind
	}
	if requested == "" && begun && p.isAnotherProject(place.Directory) {
		// Two projects may well choose the same name, and must not edit each other's files by that.
		return "", job.Errorf(job.WorkspaceError, "this context works in %s: give that as working_directory, or choose another context_id", place.Directory)
	}
	dir, err := p.resolve(cmp.Or(requested, place.Directory, p.Root))
	if err == nil && begun && dir != place.Directory {
		err = job.Errorf(job.WorkspaceError, "this context works in %s for its whole life: leave working_directory out, or begin a new context",
			cmp.Or(place.Directory, "a private workspace"))
	}
	return dir, err
}

// isAnotherProject reports whether a local client works in a project that dir has nothing to do with.
func (p Policy) isAnotherProject(dir string) bool {
	return p.Open && !p.PrivateByDefault && !config.Contains(p.Root, dir) && !config.Contains(dir, p.Root)
}

// relocate returns the folder that takes the place of one that is gone.
func (p Policy) relocate(gone, requested string) (string, error) {
	if requested == "" {
		return "", job.Errorf(job.WorkspaceError,
			"this context's folder %s is gone: put it back, or give its new path as working_directory", gone)
	}
	return p.resolve(requested)
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (p Policy) resolve(requested string) (string, error) {
	if p.Root == "" {
		return "", job.Errorf(job.WorkspaceError, "this server gives each context a private workspace: leave working_directory out, "+
			"or have SHIM_WORKDIR set to a folder above %q", requested)
	}
	root := config.RealPath(p.Root)
	dir := requested
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(root, dir)
	}
	dir = config.RealPath(filepath.Clean(dir))
	// This comes first, so that the answer does not tell what exists elsewhere.
	if !p.Open && !config.Contains(root, dir) {
		return "", job.Errorf(job.WorkspaceError, "%q is outside %s (SHIM_WORKDIR): choose a folder inside it", requested, root)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", job.Errorf(job.WorkspaceError, "%q is not a folder on the worker: create it, or choose another", dir)
	}
	for _, off := range p.Off {
		off = config.RealPath(off)
		if config.Contains(dir, off) || config.Contains(off, dir) {
			return "", job.Errorf(job.WorkspaceError, "%s overlaps agentshim's own %s: choose another folder, or move SHIM_DATA_DIR", dir, off)
		}
	}
	return dir, nil
}
