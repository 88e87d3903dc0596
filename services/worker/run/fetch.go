package run

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/gitproxy"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// fetchGrant returns what the agent's git may fetch in a turn from that checkpoint. The addresses come from what the worker
// has checked out, and never from the workspace, where the agent could add to them.
func (e env) fetchGrant(checkpoint job.Checkpoint) gitproxy.Grant {
	l := e.key.Launcher
	workspaceJob := e.workspaceJob()
	grant := gitproxy.Grant{Remotes: workspaceJob.Remotes, MaxBytes: int64(l.Settings.MaxWorkspaceMB) << 20, Secrets: l.Secrets}
	for _, mount := range workspaceJob.Mounts(checkpoint) {
		if mount.Base.Repo != "" {
			grant.Addresses = append(grant.Addresses, mount.Base.Repo)
		}
		grant.Addresses = append(grant.Addresses, mount.Base.Submodules...)
	}
	if l.Settings.Isolation != config.IsolateContext {
		// The agent's git has the user's own credentials. It is left alone unless the worker has some to add.
		grant.AsFallback = true
		hasLogin := l.Settings.GitToken != "" || l.Settings.GitHelper != "" || l.Settings.GitHubAppKey != ""
		grant.Addresses = slices.DeleteFunc(grant.Addresses, func(address string) bool {
			parsed, _ := repo.Parse(address) // It was checked before the clone.
			return !hasLogin || !strings.HasPrefix(parsed.Scheme, "http")
		})
	}
	return grant
}

// allowFetching gives a CLI the invocation's grant until revoke is called. If that fails, the turn goes on without.
func (in invocation) allowFetching(ctx context.Context, cli *launcher.CLI) (revoke func()) {
	revoke, err := cli.AllowFetching(ctx, in.fetchGrant)
	if err != nil {
		in.env.note(fmt.Sprintf("The agent could not fetch in this turn: %v.", err))
		return func() {}
	}
	return revoke
}
