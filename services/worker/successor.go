package worker

import (
	"context"
	"log/slog"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

// fillVacancies offers to take over the pinned contexts of workers that are gone, until ctx ends.
func (w *Worker) fillVacancies(ctx context.Context) {
	stop, err := w.Bus.OnTakeover(w.about.Name, w.seat.ID, w.canFill)
	if err != nil {
		slog.WarnContext(ctx, "cannot take over other workers' conversations", "error", err)
		return
	}
	defer stop()
	<-ctx.Done()
}

// canFill reports whether this worker has the context's folder. Having a folder at that path is not enough:
// a worker that ran beside the holder may be on another host, with other files there.
func (w *Worker) canFill(vacancy bus.Takeover) bool {
	if _, err := w.launcher.Policy("").Choose(job.Request{Directory: vacancy.Directory}, vacancy.Workspace); err != nil {
		return false
	}
	replacesHolder := vacancy.Overdue && w.seat.Created.After(vacancy.LastTurn)
	return bool(w.Settings.WorkdirShared) || w.seat.SharesDiskWith(vacancy.LastWorker) || replacesHolder
}
