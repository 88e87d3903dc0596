package broker

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// Class is a group of states that a list can ask for.
type Class string

// The classes. Failed includes the jobs that timed out.
const (
	Active    Class = "active"
	Completed Class = "completed"
	Failed    Class = "failed"
)

// ClassOf returns a job's class.
func ClassOf(j *job.Job) Class {
	switch {
	case !j.State.Final():
		return Active
	case j.State == job.Completed:
		return Completed
	}
	return Failed
}

// Scope says whose jobs a list holds.
type Scope string

// Everyone is the scope of all callers' jobs.
const Everyone Scope = "all/"

// OfCaller is the scope of one caller's jobs.
func OfCaller(caller string) Scope { return Scope("caller/" + callerScope(caller)) }

// InFolder is the scope of the jobs that a caller's local clients have started from one folder.
func InFolder(caller, folder string) Scope {
	return Scope("folder/" + callerScope(caller) + hash(folder) + "/")
}

func (s Scope) prefix(agent string, class Class) string {
	return listPrefix + string(s) + url.PathEscape(agent) + "/" + string(class) + "/"
}

// Page asks for part of a list. Each list also returns the Cursor of its next page, which is empty after the last.
type Page struct {
	// Cursor is empty for the first page.
	Cursor string
	Limit  int
	// With a Filter, a page covers ScanSize records at most. So it may be short, or empty, and yet not be the last.
	Filter Filter
}

// ScanSize is how many stored records a page with a Filter holds in memory at once.
const ScanSize = 512

// Jobs lists jobs, newest first. Its cost depends on the size of the page, and not on how many jobs are stored.
func (b *Broker) Jobs(ctx context.Context, scope Scope, agents []string, classes []Class, page Page) ([]*job.Job, string, error) {
	var indexes []index
	for _, agent := range agents {
		for _, class := range classes {
			indexes = append(indexes, index{prefix: scope.prefix(agent, class), recordPrefix: jobPrefix})
		}
	}
	return list(ctx, b, indexes, page, page.Filter.KeepsJob)
}

// Turns lists the jobs of a caller's conversations with that ID, newest first.
func (b *Broker) Turns(
	ctx context.Context, caller string, agents []string, conversationID string, classes []Class, page Page,
) ([]*job.Job, string, error) {
	keys := make([]string, len(agents))
	for i, agent := range agents {
		keys[i] = conversationKey(job.Address{Caller: caller, Agent: agent, ID: conversationID})
	}
	conversations, err := readAll[job.Conversation](ctx, b, keys)
	if err != nil {
		return nil, "", err
	}
	var indexes []index
	for _, c := range conversations {
		for _, class := range classes {
			indexes = append(indexes, index{prefix: turnsPrefix + c.UID + "/" + string(class) + "/", recordPrefix: jobPrefix})
		}
	}
	return list(ctx, b, indexes, page, page.Filter.KeepsJob)
}

// Conversations lists a caller's conversations with those agents, most recently used first.
func (b *Broker) Conversations(ctx context.Context, caller string, agents []string, page Page) ([]*job.Conversation, string, error) {
	var indexes []index
	for _, agent := range agents {
		scope := agentScope(caller, agent)
		indexes = append(indexes, index{prefix: recentPrefix + scope, recordPrefix: conversationPrefix + scope})
	}
	return list(ctx, b, indexes, page, page.Filter.keepsConversation)
}

// index is a range of keys. After prefix, each has its position in the list, which ends with the record's name after recordPrefix.
type index struct{ prefix, recordPrefix string }

// list reads the records of one page.
func list[T any](ctx context.Context, b *Broker, indexes []index, page Page, keeps func(*T) bool) (found []*T, next string, err error) {
	count := page.Limit
	if !page.Filter.IsZero() {
		count = ScanSize
	}
	positions, keys, err := b.merge(ctx, indexes, page.Cursor, count+1)
	if err != nil {
		return nil, "", err
	}
	entries, err := store.GetWithRetry(ctx, b.store, keys[:min(len(keys), count)]...)
	if err != nil {
		return nil, "", err
	}
	for i, position := range positions {
		if i == count || len(found) == page.Limit {
			return found, position, nil
		}
		if !page.Filter.hasWords(entries[i].Value) {
			continue
		}
		value, err := decode[T](b.cache, keys[i], entries[i])
		if err != nil {
			return nil, "", err
		}
		if value != nil && keeps(value) {
			found = append(found, value)
		}
	}
	return found, "", nil
}

// merge returns the first positions of the indexes together, from the cursor on, and the key of the record at each.
func (b *Broker) merge(ctx context.Context, indexes []index, cursor string, count int) (positions, keys []string, err error) {
	// Sorting puts the active jobs first, so that a job that ends meanwhile is not missed. It may then be in two indexes.
	slices.SortFunc(indexes, func(a, b index) int { return strings.Compare(a.prefix, b.prefix) })
	recordAt := map[string]string{}
	for _, each := range indexes {
		indexKeys, err := b.store.Keys(ctx, each.prefix+cursor, store.End(each.prefix), count)
		if err != nil {
			return nil, nil, err
		}
		for _, key := range indexKeys {
			recordAt[strings.TrimPrefix(key, each.prefix)] = each.recordPrefix + lastPart(key)
		}
	}
	positions = slices.Sorted(maps.Keys(recordAt))
	positions = positions[:min(len(positions), count)]
	for _, position := range positions {
		keys = append(keys, recordAt[position])
	}
	return positions, keys, nil
}
