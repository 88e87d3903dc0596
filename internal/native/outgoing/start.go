package outgoing

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// FindTop returns the top of the work tree that a folder lies in, or "" if it lies in none.
func FindTop(ctx context.Context, git gitcmd.Runner, dir string) (string, error) {
	top, err := git.In(dir).Run(ctx, "rev-parse", "--show-toplevel")
	if err != nil && strings.Contains(err.Error(), "not a git repository (or any") {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return config.RealPath(filepath.FromSlash(top)), nil
}

// HasCommit reports whether the repository at top has a commit.
func HasCommit(ctx context.Context, git gitcmd.Runner, top, commit string) bool {
	return repository{git: git.In(top)}.resolve(ctx, commit) != ""
}

// FindStart returns a repository's remote, and the newest commit of its branch that the remote had at the last fetch.
// All that lies on top of that commit is the work. If the remote has none, or there is no remote, the start is HEAD.
func FindStart(ctx context.Context, git gitcmd.Runner, top string) (api.Start, error) {
	r := repository{git: git.In(top)}
	start := api.Start{Commit: r.resolve(ctx, "HEAD")}
	remote, upstream := r.findRemote(ctx)
	if remote == "" {
		return start, nil
	}
	start.URL = r.addressOf(ctx, remote)
	start.Ref = upstream
	if start.Commit == "" {
		return start, nil
	}
	listed, err := r.git.Run(ctx, "rev-list", "--boundary", "HEAD", "--not", "--remotes="+remote)
	var pushed []string
	for _, commit := range strings.Fields(listed) {
		if commit, isBoundary := strings.CutPrefix(commit, "-"); isBoundary {
			pushed = append(pushed, commit)
		}
	}
	if err != nil || len(pushed) == 0 {
		return start, err
	}
	newest, err := r.git.Run(ctx, append([]string{"merge-base", "--independent"}, pushed...)...)
	start.Commit, _, _ = strings.Cut(newest, "\n")
	return start, err
}

// findRemote returns the remote that the branch follows, with its branch there. Failing that, it returns origin or the only remote.
func (r repository) findRemote(ctx context.Context) (remote, upstream string) {
	remotes := strings.Fields(r.ask(ctx, "remote"))
	followed := ""
	if branch := r.branch(ctx); branch != "" {
		followed = r.ask(ctx, "config", "branch."+branch+".remote")
		upstream = strings.TrimPrefix(r.ask(ctx, "config", "branch."+branch+".merge"), "refs/heads/")
	}
	for _, name := range remotes {
		if name == followed && repo.CheckRef("", upstream) == nil {
			return name, upstream
		}
		if name == "origin" || len(remotes) == 1 {
			remote = name
		}
	}
	return remote, ""
}

// addressOf returns a remote's address without any credentials, or "". The user's config may rewrite it, and add some.
func (r repository) addressOf(ctx context.Context, remote string) string {
	address := r.ask(ctx, "remote", "get-url", "--", remote)
	if filepath.IsAbs(address) {
		address = "file:///" + strings.TrimPrefix(filepath.ToSlash(address), "/")
	}
	return cmp.Or(repo.WithoutCredentials(address), repo.WithoutCredentials(r.ask(ctx, "config", "remote."+remote+".url")))
}
