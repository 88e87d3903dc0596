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

func (w *Workspace) setupTarget(j Job, mount job.Mount, reachable []job.Mount, view *shadow.Shadow) setup.Target {
	var own checkout
	if i := slices.IndexFunc(w.checkouts, func(c checkout) bool { return c.Path == mount.Path }); i >= 0 {
		own = w.checkouts[i]
	}
	target := setup.Target{
		Work:       w.dir.place(mount.Path).Work,
		Home:       w.dir.Home(),
		Name:       w.dir.Name,
		Repo:       j.settings().Repo(mount.Base.Repo),
		Recipe:     j.setupRecipe(mount, reachable),
		Tools:      w.setup.tools,
		Content:    mount.Base.Key,
		Incomplete: len(own.Skipped) > 0,
		List: func(ctx context.Context) (files, submodules map[string]string, err error) {
			return listCommit(ctx, view, mount.Base.Commit)
		},
		MaySeal: own.Head.IsDefault && !w.hasChosenRefAmong(reachable) && !w.setup.used && j.Setups != nil,
	}
	if !j.setups().OnlyCopy {
		target.Run = func(ctx context.Context) error { return w.runSetup(ctx, j, mount) }
	}
	return target
}

// reachableMounts returns the other repositories that a repository's set-up command can read and change. Landlock keeps it
// from all of them, but a sandbox container has the whole workspace.
func (w *Workspace) reachableMounts(mount job.Mount, checkpoint job.Checkpoint) []job.Mount {
	if w.dir.pod == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(checkpoint.Mounts()), func(other job.Mount) bool { return other.Path == mount.Path })
}

func (w *Workspace) hasChosenRefAmong(mounts []job.Mount) bool {
	return slices.ContainsFunc(w.checkouts, func(c checkout) bool {
		return !c.Head.IsDefault && slices.ContainsFunc(mounts, func(mount job.Mount) bool { return mount.Path == c.Path })
	})
}

// setupRecipe identifies a set-up. Output is shared only among callers who may see the same files.
func (j Job) setupRecipe(mount job.Mount, reachable []job.Mount) string {
	var seen []string
	for _, m := range append([]job.Mount{mount}, reachable...) {
		address := repo.Canonical(m.Base.Repo)
		inputs := j.settings().Repo(m.Base.Repo).SetupInputs
		// Links and scripts may name the repository's own folder, or lead from it to HOME.
		seen = append(seen, fmt.Sprintf("%q %q %q %q %v", address, m.Base.Submodules, m.Path, inputs, m.Base.Credentials))
	}
	return j.Key.Launcher.SetupDigest(j.settings().Repo(mount.Base.Repo).Setup, strings.Join(seen, "\n"))
}

// runSetup runs a repository's command, which reaches only the other repositories that reachableMounts names.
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
