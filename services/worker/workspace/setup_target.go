package workspace

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/setup"
)

// This file describes a checkout to package setup, which decides whether its command runs or sealed output is copied.

func (w *Workspace) setupTarget(j Job, mount job.Mount, view *shadow.Shadow) setup.Target {
	var own checkout
	if i := slices.IndexFunc(w.checkouts, func(c checkout) bool { return c.Path == mount.Path }); i >= 0 {
		own = w.checkouts[i]
	}
	target := setup.Target{
		Work:       w.dir.place(mount.Path).Work,
		Home:       w.dir.Home(),
		Name:       w.dir.Name,
		Repo:       j.settings().Repo(mount.Base.Repo),
		Recipe:     j.setupRecipe(mount),
		Tools:      w.setup.tools,
		Content:    mount.Base.Key,
		Incomplete: len(own.Skipped) > 0,
		List: func(ctx context.Context) (files, submodules map[string]string, err error) {
			return listCommit(ctx, view, mount.Base.Commit)
		},
		MaySeal: own.Head.IsDefault && !w.setup.used && j.Setups != nil,
	}
	if !j.setups().OnlyCopy {
		target.Run = func(ctx context.Context) error { return w.runSetup(ctx, j, mount) }
	}
	return target
}

// setupRecipe identifies a set-up. Output is shared only among callers who may see the same files.
func (j Job) setupRecipe(mount job.Mount) string {
	base := mount.Base
	entry := j.settings().Repo(base.Repo)
	// Links and scripts may name the repository's own folder, or lead from it to HOME.
	return j.Key.Launcher.SetupDigest(entry.Setup, fmt.Sprintf("%q %q %q %q %v",
		repo.Canonical(base.Repo), base.Submodules, mount.Path, entry.SetupInputs, base.Credentials))
}

// runSetup runs a repository's command, which reaches none of the workspace's other repositories.
func (w *Workspace) runSetup(ctx context.Context, j Job, mount job.Mount) error {
	place := w.dir.place(mount.Path)
	// The sandbox grants what a link leads to, and the folder of a restored repository may have been replaced by one.
	if config.RealPath(place.Work) != place.Work {
		return job.Errorf(job.WorkspaceError, "the set-up command was not run, since %q is a link now", mount.Path)
	}
	dirs := launcher.Dirs{Home: w.dir.Home(), Work: place.Work, History: place.History}
	if err := launcher.RunSetup(ctx, j.Key, dirs, j.settings().Repo(mount.Base.Repo).Setup); err != nil {
		return &SetupError{Err: err}
	}
	return nil
}

// listCommit returns the object IDs of a commit's files and submodules, by their paths.
func listCommit(ctx context.Context, view *shadow.Shadow, commit string) (files, submodules map[string]string, err error) {
	if commit == "" {
		return nil, nil, nil
	}
	listed, err := view.Query(ctx, "ls-tree", "-r", "-z", commit)
	files = map[string]string{}
	submodules = map[string]string{}
	for line := range strings.FieldsFuncSeq(listed, func(r rune) bool { return r == 0 }) {
		entry, name, _ := strings.Cut(line, "\t")
		if strings.Contains(entry, " commit ") {
			submodules[name] = entry
		} else {
			files[name] = entry
		}
	}
	return files, submodules, err
}
