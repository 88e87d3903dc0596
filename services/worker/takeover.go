package worker

import (
	"context"
	"log/slog"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/run"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// offerTakeovers offers to take over the conversations that are pinned to workers which no longer answer, until ctx ends.
func offerTakeovers(ctx context.Context, messages *bus.Bus, agent string, host *run.Host) {
	stop, err := messages.OnTakeover(agent, host.WorkerDir.ID, func(takeover bus.Takeover) bool { return canTakeOver(host, takeover) })
	if err != nil {
		slog.WarnContext(ctx, "cannot take over other workers' conversations", "error", err)
		return
	}
	defer stop()
	<-ctx.Done()
}

// canTakeOver reports whether this worker sees the user's directory that the conversation works in. A directory at that
// path is not enough: a worker that ran beside the last one may be on another host, with other files there.
func canTakeOver(host *run.Host, takeover bus.Takeover) bool {
	policy := workspace.PolicyFor(host.Launchers.Own(), "")
	if _, err := policy.Choose(job.Request{Directory: takeover.Directory}, takeover.Workspace); err != nil {
		return false
	}
	replacesLastWorker := takeover.Overdue && host.WorkerDir.Created.After(takeover.LastTurn)
	return bool(host.Settings.WorkdirShared) || host.WorkerDir.SharesDiskWith(takeover.LastWorker) || replacesLastWorker
}
