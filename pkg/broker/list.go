package broker

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// Class is the states that lists tell apart.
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

// Scope is whose jobs a list holds.
type Scope string

// Everyone is all callers.
const Everyone Scope = "all/"

// OfCaller is one caller.
func OfCaller(caller string) Scope { return Scope("caller/" + callerScope(caller)) }

// InFolder is a caller's local clients in one folder.
func InFolder(caller, folder string) Scope {
	return Scope("folder/" + callerScope(caller) + hash(folder) + "/")
}

func (s Scope) prefix(agent string, class Class) string {
	return listPrefix + string(s) + url.PathEscape(agent) + "/" + string(class) + "/"
}

// Page asks for part of a list. Cursor is empty for the first part, and else the last one's next.
type Page struct {
	Cursor string
	Limit  int
}

// Jobs lists jobs, newest first, at a cost that follows the page and not what is stored.
// Next is empty on the last page.
func (b *Broker) Jobs(ctx context.Context, scope Scope, agents []string, classes []Class, page Page) (jobs []*job.Job, next string, err error) {
	indexes := map[string]string{}
	for _, agent := range agents {
		for _, class := range classes {
			indexes[scope.prefix(agent, class)] = jobPrefix
		}
	}
	return list[job.Job](ctx, b, indexes, page)
}

// Turns lists the jobs of a caller's contexts with that ID, newest first.
func (b *Broker) Turns(ctx context.Context, caller string, agents []string, contextID string, classes []Class, page Page) (jobs []*job.Job, next string, err error) {
	keys := make([]string, len(agents))
	for i, agent := range agents {
		keys[i] = conversationKey(job.Address{Caller: caller, Agent: agent, ID: contextID})
	}
	contexts, err := readAll[job.Conversation](ctx, b, keys)
	if err != nil {
		return nil, "", err
	}
	indexes := map[string]string{}
	for _, c := range contexts {
		for _, class := range classes {
			indexes[turnsPrefix+c.UID+"/"+string(class)+"/"] = jobPrefix
		}
	}
	return list[job.Job](ctx, b, indexes, page)
}

// JobByRequestID returns the job with that request ID, from a client in that folder if it is a local one.
func (b *Broker) JobByRequestID(ctx context.Context, caller, folder, requestID string) (*job.Job, error) {
	id, _, _ := strings.Cut(requestID, "-") // an ID that we made starts with the job's
	if link, err := read[join](ctx, b, requestKey(caller, folder, requestID)); err == nil {
		id = link.JobID
	} else if !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	j, err := b.Job(ctx, id)
	if err == nil && (j.Conversation.Caller != caller || j.RequestID() != requestID) {
		return nil, ErrNotFound
	}
	return j, err
}

// Conversations lists a caller's contexts with those agents, most recently used first.
func (b *Broker) Conversations(ctx context.Context, caller string, agents []string, page Page) (contexts []*job.Conversation, next string, err error) {
	indexes := map[string]string{}
	for _, agent := range agents {
		indexes[recentPrefix+agentScope(caller, agent)] = conversationPrefix + agentScope(caller, agent)
	}
	return list[job.Conversation](ctx, b, indexes, page)
}

// list merges indexes. Each is given as the prefix of its keys, with that of the records they point at.
func list[T any](ctx context.Context, b *Broker, indexes map[string]string, page Page) (found []*T, next string, err error) {
	records := map[string]string{} // by position; a job that ends meanwhile may be in two indexes
	// In order, so that the active jobs are read first, and one that ends meanwhile is not missed.
	for _, prefix := range slices.Sorted(maps.Keys(indexes)) {
		keys, err := b.store.Keys(ctx, prefix+page.Cursor, store.End(prefix), page.Limit+1)
		if err != nil {
			return nil, "", err
		}
		for _, key := range keys {
			records[key[len(prefix):]] = indexes[prefix] + lastPart(key)
		}
	}
	positions := slices.Sorted(maps.Keys(records))
	if len(positions) > page.Limit {
		positions, next = positions[:page.Limit], positions[page.Limit]
	}
	keys := make([]string, len(positions))
	for i, position := range positions {
		keys[i] = records[position]
	}
	found, err = readAll[T](ctx, b, keys)
	return found, next, err
}
