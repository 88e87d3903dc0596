package service

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/usage"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// DefaultUsageDays is how far back usage is read, unless a call says otherwise.
const DefaultUsageDays = 30

// usageRowBytes is what a row takes in a reply.
const usageRowBytes = 1 << 10

// allCallers stands for every caller in usage.Read.
const allCallers = ""

// Usage reports the turns and tokens that callers have used.
type Usage struct {
	store store.Store
}

// Read returns the rows of the last days, oldest first. An admin gets those of all callers, and anyone else their own.
func (u *Usage) Read(ctx context.Context, conn Connection, days int) ([]api.UsageRow, error) {
	if days < 1 || days > usage.KeepDays {
		return nil, fmt.Errorf("days must be from 1 to %d", usage.KeepDays)
	}
	caller := conn.Caller.ID
	if conn.Caller.Admin {
		caller = allCallers
	}
	stored, err := usage.Read(ctx, u.store, caller, days)
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	if _, err := budget.Reserve(ctx, int64(len(stored))*usageRowBytes); err != nil {
		return nil, err
	}
	rows := make([]api.UsageRow, len(stored))
	for i, row := range stored {
		rows[i] = api.UsageRow(row)
	}
	return rows, nil
}

// recentCallers returns the ID and the name of each caller who has usage in the last days, sorted by name.
func (u *Usage) recentCallers(ctx context.Context) [][2]string {
	rows, _ := usage.Read(ctx, u.store, allCallers, DefaultUsageDays) // they only fill a filter in the console
	callers := make([][2]string, len(rows))
	for i, row := range rows {
		callers[i] = [2]string{row.CallerID, row.Caller}
	}
	slices.SortFunc(callers, func(a, b [2]string) int { return strings.Compare(a[1]+a[0], b[1]+b[0]) })
	return slices.Compact(callers)
}
