package agent

import (
	"context"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// Note adds a sentence to Notes, unless it is there already.
func (r *Result) Note(sentence string) {
	if !slices.Contains(r.Notes, sentence) {
		r.Notes = append(r.Notes, sentence)
	}
}

// WaitToRetry announces a retry that the adapter makes itself, and waits for its Delay. The worker
// ends ctx if that is too long.
func WaitToRetry(ctx context.Context, retry job.Event, emit func(job.Event)) error {
	emit(retry)
	select {
	case <-time.After(retry.Delay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
