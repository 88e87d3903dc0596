package broker

import (
	"context"
	"errors"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// DayUsage is what one caller had of one agent on one day, by UTC.
type DayUsage struct {
	Day      string `json:"day"`
	Caller   string `json:"caller"`
	CallerID string `json:"callerId"`
	Agent    string `json:"agent"`
	Turns    int64  `json:"turns"`
	Failed   int64  `json:"failed"`
	job.Usage
}

func usageFields() []string {
	return []string{"turns", "failed", "input", "cached", "output", "microusd"}
}

func dayOf(t time.Time) string { return t.UTC().Format(time.DateOnly) + "/" }

const tokensPrefix = "tokens/"

func tokensCounter(now time.Time, caller string) string { return tokensPrefix + dayOf(now) + caller }

// countUsage adds an ended job in the write that ends it, so each counts once. The counts outlast the job.
func countUsage(write *store.Txn, j *job.Job) {
	key := usagePrefix + dayOf(j.EndedAt) + agentScope(j.Conversation.Caller, j.Conversation.Agent)
	usage := j.Result.Usage
	var failed int64
	if j.State != job.Completed {
		failed = 1
	}
	write.Put[key] = []byte(j.CallerName)
	for i, by := range []int64{1, failed, usage.InputTokens, usage.CachedTokens, usage.OutputTokens, int64(math.Round(usage.CostUSD * 1e6))} {
		count(write.Add, key+usageFields()[i], by, 0)
	}
	count(write.Add, tokensCounter(j.EndedAt, j.Conversation.Caller), usage.InputTokens+usage.OutputTokens, 0)
}

// checkTokens is asked when a job is accepted and again when it is claimed, so a backlog stops too.
func (t *txn) checkTokens(j *job.Job) *job.Error {
	if j.DailyTokens == 0 || t.err != nil {
		return nil
	}
	var used []int64
	if used, t.err = t.broker.store.Counts(t.ctx, tokensCounter(t.now, j.Conversation.Caller)); t.err != nil || used[0] < j.DailyTokens {
		return nil
	}
	return job.Errorf(job.QuotaExceeded, "you have used %d tokens today, and your daily_tokens is %d: try again after midnight UTC", used[0], j.DailyTokens)
}

// Usage returns the last days' usage, oldest first: one caller's, or with none everyone's.
func (b *Broker) Usage(ctx context.Context, caller string, days int) ([]DayUsage, error) {
	var keys, counters []string
	for ago := days - 1; ago >= 0; ago-- {
		prefix := usagePrefix + dayOf(time.Now().UTC().AddDate(0, 0, -ago))
		if caller != "" {
			prefix += callerScope(caller)
		}
		err := b.eachKey(ctx, prefix, store.End(prefix), func(key string) error {
			keys = append(keys, key)
			for _, field := range usageFields() {
				counters = append(counters, key+field)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	names, namesErr := b.get(ctx, keys...)
	counts, err := b.store.Counts(ctx, counters...)
	if err := errors.Join(namesErr, err); err != nil {
		return nil, err
	}
	rows := make([]DayUsage, len(keys))
	for i, key := range keys {
		parts := strings.Split(key, "/")
		c := counts[i*len(usageFields()):]
		id, _ := url.PathUnescape(parts[2]) // callerScope has escaped it
		rows[i] = DayUsage{
			Day: parts[1], CallerID: id, Caller: string(names[i].Value), Agent: parts[3], Turns: c[0], Failed: c[1],
			Usage: job.Usage{InputTokens: c[2], CachedTokens: c[3], OutputTokens: c[4], CostUSD: float64(c[5]) / 1e6},
		}
	}
	return rows, nil
}
