// Package usage counts each caller's turns and tokens by agent and day. The counts outlast the jobs.
package usage

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// KeepDays is how many days of usage can be read.
const KeepDays = 400

const (
	// A row's key is the day, the caller and the agent. It holds the caller's name, and is the start of its counters' names.
	rowPrefix = "usage/"
	// A caller's tokens of one day, for all agents, have one counter, so that a quota needs a single read.
	tokensPrefix = "tokens/"
)

// Row is what one caller used of one agent on one day, by UTC.
type Row struct {
	Day      string
	Caller   string
	CallerID string
	Agent    string
	Turns    int64
	Failed   int64
	job.Usage
}

// The counters of a row.
const (
	turns    = "turns"
	failed   = "failed"
	input    = "input"
	cached   = "cached"
	output   = "output"
	microUSD = "microusd"
)

func countersOf(rowKey string) []string {
	return []string{rowKey + turns, rowKey + failed, rowKey + input, rowKey + cached, rowKey + output, rowKey + microUSD}
}

func dayOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func tokensCounter(day, caller string) string { return tokensPrefix + day + "/" + caller }

// Count adds a job to the write that ends it, so that each job counts exactly once.
func Count(write *store.Txn, ended *job.Job) {
	day := dayOf(ended.EndedAt)
	address := ended.Conversation
	used := ended.OwnUsage(ended.Result.Usage)
	key := rowPrefix + day + "/" + url.PathEscape(address.Caller) + "/" + url.PathEscape(address.Agent) + "/"
	write.Put[key] = []byte(ended.CallerName)
	write.Increment(key+turns, 1, 0)
	if ended.State != job.Completed && !ended.WasStopped() {
		write.Increment(key+failed, 1, 0)
	}
	write.Increment(key+input, used.InputTokens, 0)
	write.Increment(key+cached, used.CachedTokens, 0)
	write.Increment(key+output, used.OutputTokens, 0)
	write.Increment(key+microUSD, toMicros(used.CostUSD), 0)
	write.Increment(tokensCounter(day, address.Caller), used.InputTokens+used.OutputTokens, 0)
}

// TokensOn returns the input and output tokens that a caller has used on the day of that time.
func TokensOn(ctx context.Context, s store.Store, caller string, at time.Time) (int64, error) {
	counts, err := s.Counts(ctx, tokensCounter(dayOf(at), caller))
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// Read returns the rows of the last days, oldest first. An empty caller stands for all callers.
func Read(ctx context.Context, s store.Store, caller string, days int) ([]Row, error) {
	keys, err := rowKeys(ctx, s, caller, days)
	if err != nil {
		return nil, err
	}
	names, err := store.GetWithRetry(ctx, s, keys...)
	if err != nil {
		return nil, err
	}
	counts, err := readCounters(ctx, s, keys)
	if err != nil {
		return nil, err
	}
	rows := make([]Row, len(keys))
	for i, key := range keys {
		row := parseKey(key)
		row.Caller = string(names[i].Value)
		row.Turns = counts[key+turns]
		row.Failed = counts[key+failed]
		row.InputTokens = counts[key+input]
		row.CachedTokens = counts[key+cached]
		row.OutputTokens = counts[key+output]
		row.CostUSD = float64(counts[key+microUSD]) / 1e6
		rows[i] = row
	}
	return rows, nil
}

func rowKeys(ctx context.Context, s store.Store, caller string, days int) ([]string, error) {
	var keys []string
	for ago := days - 1; ago >= 0; ago-- {
		prefix := rowPrefix + dayOf(time.Now().UTC().AddDate(0, 0, -ago)) + "/"
		if caller != "" {
			prefix += url.PathEscape(caller) + "/"
		}
		err := store.EachPage(ctx, s, prefix, store.End(prefix), func(page []string) error {
			keys = append(keys, page...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// readCounters reads the counters of all the rows in one round trip.
func readCounters(ctx context.Context, s store.Store, rowKeys []string) (map[string]int64, error) {
	var names []string
	for _, key := range rowKeys {
		names = append(names, countersOf(key)...)
	}
	values, err := s.Counts(ctx, names...)
	if err != nil {
		return nil, err
	}
	counts := make(map[string]int64, len(names))
	for i, name := range names {
		counts[name] = values[i]
	}
	return counts, nil
}

// parseKey returns a row with the fields that its key holds.
func parseKey(key string) Row {
	day, rest, _ := strings.Cut(strings.TrimPrefix(key, rowPrefix), "/")
	escapedCaller, agent, _ := strings.Cut(rest, "/")
	caller, _ := url.PathUnescape(escapedCaller) // Count has escaped it
	return Row{Day: day, CallerID: caller, Agent: strings.TrimSuffix(agent, "/")}
}

// DeleteOld deletes the rows that are older than KeepDays.
func DeleteOld(ctx context.Context, s store.Store) error {
	firstKeptDay := dayOf(time.Now().UTC().AddDate(0, 0, -KeepDays))
	return store.EachKey(ctx, s, rowPrefix, rowPrefix+firstKeptDay, func(key string) error {
		row := parseKey(key)
		counters := slices.Concat(countersOf(key), spentCounters(row.Day, row.CallerID), []string{tokensCounter(row.Day, row.CallerID)})
		return s.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Delete: []string{key}, Clear: counters})
	})
}
