package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

// ChooseCopy says what a job's workspace is a copy of, and where in that the agent works. dir is what Choose has returned.
// The origin is empty if the job works in no copy.
func (p Policy) ChooseCopy(request job.Request, current job.Workspace, dir string) (origin, subfolder string, err error) {
	switch {
	case current.Origin != "":
		return originAbove(dir, current.Subfolder)
	case dir == "":
		return "", current.Subfolder, nil // An imported workspace may have one.
	case !request.Isolate:
		return "", "", nil
	case current.Directory != "":
		return "", "", job.Errorf(job.WorkspaceError,
			"this context works in %s itself for its whole life: leave isolate out, or fork it with isolate", dir)
	}
	origin = p.topOf(dir)
	if origin != dir {
		subfolder, _ = filepath.Rel(origin, dir) // Both are absolute.
	}
	return origin, filepath.ToSlash(subfolder), nil
}

// originAbove returns the folder that has dir as that subfolder.
func originAbove(dir, subfolder string) (string, string, error) {
	if subfolder == "" {
		return dir, "", nil
	}
	origin, found := strings.CutSuffix(dir, filepath.FromSlash("/"+subfolder))
	if !found {
		return "", "", job.Errorf(job.WorkspaceError,
			"this context works in the folder %s of its repository: give the new path of that as working_directory", subfolder)
	}
	return origin, subfolder, nil
}

// chooseOriginAgain is chooseAgain for a copy, which can go on although its original is gone.
func (p Policy) chooseOriginAgain(requested string, current job.Workspace) (string, error) {
	dir := filepath.Join(current.Origin, current.Subfolder)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && (requested == "" || requested == dir) {
		return dir, nil
	}
	return p.chooseAgain(requested, dir)
}

// topOf returns the top of a directory's repository if the job may use that, and otherwise the directory.
func (p Policy) topOf(dir string) string {
	top, err := shadow.Location{Dir: dir}.FindTop()
	if err != nil || top == p.Home || top == filepath.Dir(top) {
		return dir
	}
	if _, err := p.resolve(top); err != nil {
		return dir
	}
	return top
}

// open opens a directory by its real path, if the policy allows it. It fails with fs.ErrNotExist if there is none.
func (p Policy) open(dir string) (*os.Root, error) {
	root := config.RealPath(p.Root)
	if p.AllowOutside || config.Contains(root, dir) {
		if _, err := os.Stat(dir); err != nil {
			return nil, err
		}
	}
	dir, err := p.resolve(dir)
	if err != nil {
		return nil, errors.New(job.AsError(err, job.WorkspaceError).Detail)
	}
	if p.AllowOutside {
		return os.OpenRoot(dir)
	}
	// An agent that works there may put a link in the way after the check.
	bound, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	defer bound.Close()
	relative, _ := filepath.Rel(root, dir) // Both are absolute.
	return bound.OpenRoot(relative)
}
