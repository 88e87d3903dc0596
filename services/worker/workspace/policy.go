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
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// Policy says which of the user's directories a job may work in.
type Policy struct {
	// Root is the default directory, and any other must lie under it. If it is empty, every workspace is private.
	Root string
	// AllowOutside also allows directories outside Root.
	AllowOutside bool
	// PrivateByDefault gives a job that names no directory a private workspace, in place of Root.
	PrivateByDefault bool
	// OffLimits are paths that the directory must neither hold nor lie in.
	OffLimits []string
	// Home is the user's home folder. A repository there is not copied for the sake of a folder in it.
	Home string
}

// PolicyFor returns the policy under a launcher's settings. clientDir is the working directory of the local client
// that sent the job, or "" if it came over the network.
func PolicyFor(l *launcher.Launcher, clientDir string) Policy {
	home := config.RealPath(l.Settings.Home())
	if clientDir == "" || l.Settings.Workdir != "" {
		return Policy{Root: l.Settings.Workdir, OffLimits: l.OffLimits(), Home: home}
	}
	// Desktop clients start their servers in these two, which are nobody's project.
	isRoot := filepath.Dir(clientDir) == clientDir
	isHome := clientDir == home
	return Policy{
		Root:             clientDir,
		AllowOutside:     true,
		PrivateByDefault: isRoot || isHome,
		OffLimits:        l.OffLimits(),
		Home:             home,
	}
}

// Choose returns the real path of the user's directory that a request runs in or copies, or "" if there is none.
// current is the conversation's workspace so far. A conversation keeps the one that it began in, as long as that exists.
func (p Policy) Choose(request job.Request, current job.Workspace) (string, error) {
	hasBegun := current.Folder != "" || current.Private
	switch {
	case len(request.Repos()) > 0 && hasBegun:
		return "", checkSameSources(request.Repos(), current.Repos())
	case len(request.Repos()) > 0:
		return "", nil
	case current.Origin != "":
		return p.chooseOriginAgain(request.Directory, current)
	case hasBegun:
		return p.chooseAgain(request.Directory, current.Directory)
	case request.Directory == "" && (p.Root == "" || p.PrivateByDefault):
		return "", nil
	}
	return p.resolve(cmp.Or(request.Directory, p.Root))
}

func checkSameSources(requested, current []job.Source) error {
	if repo.Repeats(requested, current) {
		return nil
	}
	return job.Errorf(job.WorkspaceError,
		"this context keeps the workspace that it began with: leave repo, ref and repos out, or begin a new context")
}

// chooseAgain is Choose for a conversation that has begun in the directory current, or in a private workspace if that is "".
func (p Policy) chooseAgain(requested, current string) (string, error) {
	if requested == "" && current == "" {
		return "", nil
	}
	if current != "" {
		if _, err := os.Stat(current); errors.Is(err, fs.ErrNotExist) {
			return p.relocate(current, requested)
		}
		current = config.RealPath(current) // It may have been moved, with a link left behind.
	}
	if requested == "" && p.isAnotherProject(current) {
		// Two projects may well choose the same conversation ID, and must not edit each other's files because of it.
		return "", job.Errorf(job.WorkspaceError,
			"this context works in %s: give that as working_directory, or choose another context_id", current)
	}
	dir, err := p.resolve(cmp.Or(requested, current))
	if err != nil {
		return "", err
	}
	if dir != current {
		return "", job.Errorf(job.WorkspaceError,
			"this context works in %s for its whole life: leave working_directory out, or begin a new context",
			cmp.Or(current, "a private workspace"))
	}
	return dir, nil
}

// isAnotherProject reports whether a local client works in a project that dir has nothing to do with.
func (p Policy) isAnotherProject(dir string) bool {
	return p.AllowOutside && !p.PrivateByDefault && !overlap(p.Root, dir)
}

// relocate returns the directory that takes the place of one that is gone.
func (p Policy) relocate(gone, requested string) (string, error) {
	if requested == "" {
		return "", job.Errorf(job.WorkspaceError,
			"this context's folder %s is gone: put it back, or give its new path as working_directory", gone)
	}
	return p.resolve(requested)
}

// resolve returns the real path of a directory, which may be relative to Root, if the policy allows it.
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
	// This check comes first, so that the error does not tell what exists elsewhere.
	if !p.AllowOutside && !config.Contains(root, dir) {
		return "", job.Errorf(job.WorkspaceError, "%q is outside %s (SHIM_WORKDIR): choose a folder inside it", requested, root)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", job.Errorf(job.WorkspaceError, "%q is not a folder on the worker: create it, or choose another", dir)
	}
	for _, path := range p.OffLimits {
		path = config.RealPath(path)
		if overlap(dir, path) {
			return "", job.Errorf(job.WorkspaceError,
				"%s overlaps agentshim's own %s: choose another folder, or move SHIM_DATA_DIR", dir, path)
		}
	}
	return dir, nil
}

// overlap reports whether one of two paths holds the other.
func overlap(a, b string) bool { return config.Contains(a, b) || config.Contains(b, a) }
