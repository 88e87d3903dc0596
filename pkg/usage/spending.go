package usage

import (
	"context"
	"math"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// spentCounters count millionths of a dollar, for one caller on a day and in its month.
// Unlike a row's, they grow while a turn runs.
func spentCounters(day, caller string) []string {
	month := day[:len("2006-01")]
	return []string{"spent/" + day + "/" + caller, "spent/" + month + "/" + caller}
}

func toMicros(usd float64) int64 { return int64(math.Round(usd * 1e6)) }

// Spend adds to a write what a job's cost has grown by. Before is nil for a new job.
func Spend(write *store.Txn, before, after *job.Job, at time.Time) {
	more := toMicros(spentBy(after)) - toMicros(spentBy(before))
	for _, counter := range spentCounters(dayOf(at), after.Conversation.Caller) {
		write.Increment(counter, max(more, 0), 0)
	}
}

func spentBy(j *job.Job) float64 {
	if j == nil || !j.Request.Kind.UsesModel() {
		return 0
	}
	return max(j.SpentUSD, j.Result.Usage.CostUSD)
}

// CheckBudget returns the refusal for a job whose caller has spent all that they may at that time, or nil.
func CheckBudget(ctx context.Context, s store.Store, j *job.Job, at time.Time) (*job.Error, error) {
	if j.Budget == (job.Budget{}) || !j.Request.Kind.UsesModel() {
		return nil, nil
	}
	spent, err := s.Counts(ctx, spentCounters(dayOf(at), j.Conversation.Caller)...)
	switch {
	case err != nil:
		return nil, err
	case j.Budget.MonthlyUSD > 0 && spent[1] >= toMicros(j.Budget.MonthlyUSD):
		return job.Errorf(job.BudgetExceeded, "you have spent $%.4f this month, and your monthly_usd is %g: ask the operator for more",
			float64(spent[1])/1e6, j.Budget.MonthlyUSD), nil
	case j.Budget.DailyUSD > 0 && spent[0] >= toMicros(j.Budget.DailyUSD):
		return job.Errorf(job.BudgetExceeded, "you have spent $%.4f today, and your daily_usd is %g: try again after midnight UTC",
			float64(spent[0])/1e6, j.Budget.DailyUSD), nil
	}
	return nil, nil
}
