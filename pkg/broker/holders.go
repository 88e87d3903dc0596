package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

const (
	// maxHolders bounds one listing of the due index. Jobs beyond it are still run, in the queue's order.
	maxHolders = 4096
	// dueMargin is how far from now a job that holds a slot may be due, in leases. One would do but for clocks and late sweeps.
	dueMargin = 3
)

// holder is a job that holds one of its caller's slots: it waits for a worker, or has one.
type holder struct {
	jobID        string
	conversation job.Address
	leased       bool
	// waitingSince is when the job became first in its conversation, so that a backlog there holds up no other conversation.
	waitingSince time.Time
	// reservedSlots is as in job.Job.
	reservedSlots int
	// pinnedTo, unless it is empty, has the only workers that may claim the job.
	pinnedTo []string
	// unsavedOn is the worker that alone has the conversation's last turn, if any.
	unsavedOn string
}

// holderList reads which jobs of one agent hold slots. It is safe for concurrent use.
//
// Those jobs are the ones that are due within a lease, so the due index lists them, whichever release has written them.
// A job's key there changes with its state, so only the records behind new keys have to be read.
type holderList struct {
	broker *Broker
	agent  string

	mu sync.Mutex
	// byKey is the last listing. It has nil for a job that is no holder of this agent's.
	byKey map[string]*holder
}

// read returns the holders by their keys in the due index. The result must not be changed.
func (l *holderList) read(ctx context.Context) (map[string]*holder, error) {
	now := time.Now()
	margin := dueMargin * l.broker.options.Lease
	keys, err := l.broker.store.Keys(ctx, duePrefix+oldestFirst(now.Add(-margin)), duePrefix+oldestFirst(now.Add(margin)), maxHolders)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	last := l.byKey
	l.mu.Unlock()

	byKey := make(map[string]*holder, len(keys))
	var newKeys []string
	for _, key := range keys {
		if known, ok := last[key]; ok {
			byKey[key] = known
		} else {
			newKeys = append(newKeys, key)
		}
	}
	for page := range slices.Chunk(newKeys, store.PageSize) {
		if err := l.readPage(ctx, page, byKey); err != nil {
			return nil, err
		}
	}
	l.mu.Lock()
	l.byKey = byKey
	l.mu.Unlock()

	holders := maps.Clone(byKey)
	maps.DeleteFunc(holders, func(_ string, h *holder) bool { return h == nil })
	return holders, nil
}

// readPage adds an entry to byKey for each of the index keys.
func (l *holderList) readPage(ctx context.Context, keys []string, byKey map[string]*holder) error {
	jobs, err := readEach[job.Job](ctx, l.broker, jobKeysOf(keys))
	if err != nil {
		return err
	}
	var waiting []int
	var conversationKeys []string
	for i, j := range jobs {
		byKey[keys[i]] = nil
		switch {
		case !holdsSlot(j) || j.Conversation.Agent != l.agent:
		case j.State.Leased():
			byKey[keys[i]] = holderOf(j)
		default:
			waiting = append(waiting, i)
			conversationKeys = append(conversationKeys, conversationKey(j.Conversation))
		}
	}
	conversations, err := readEach[job.Conversation](ctx, l.broker, conversationKeys)
	if err != nil {
		return err
	}
	for n, i := range waiting {
		byKey[keys[i]] = l.waitingHolder(jobs[i], conversations[n])
	}
	return nil
}

func holderOf(j *job.Job) *holder {
	return &holder{
		jobID:         j.ID,
		conversation:  j.Conversation,
		waitingSince:  j.AcceptedAt,
		leased:        j.State.Leased(),
		reservedSlots: j.ReservedSlots,
	}
}

// waitingHolder returns nil for a job that no worker of this release could claim.
func (l *holderList) waitingHolder(j *job.Job, c *job.Conversation) *holder {
	if c == nil {
		return nil
	}
	h := holderOf(j)
	if c.UpdatedAt.After(h.waitingSince) {
		h.waitingSince = c.UpdatedAt
	}
	if j.Replacement != nil {
		c = j.Replacement
	}
	if l.broker.isPinned(c) {
		h.pinnedTo = []string{c.LastWorker, j.Successor}
	} else if isUnsaved(j, c) {
		h.unsavedOn = c.LastWorker
	}
	return h
}

// readEach returns one record for each key. It is nil if it is missing or cannot be decoded, so that a bad one holds up no other.
func readEach[T any](ctx context.Context, b *Broker, keys []string) ([]*T, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	entries, err := store.GetWithRetry(ctx, b.store, keys...)
	if err != nil {
		return nil, err
	}
	records := make([]*T, len(keys))
	for i, entry := range entries {
		records[i], _ = decode[T](b.cache, keys[i], entry)
	}
	return records, nil
}
