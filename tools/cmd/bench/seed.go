package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// memoryStore is a store in memory, which a broker can fill far more quickly than a store that syncs each write.
// It implements only what seedJobs needs, and is not safe for concurrent use.
type memoryStore struct {
	store.Store
	entries  map[string]store.Entry
	counters map[string]store.Delta
}

// Keys finds nothing, which is enough because no job ever waits behind another.
func (m *memoryStore) Keys(context.Context, string, string, int) ([]string, error) { return nil, nil }

func (m *memoryStore) Get(_ context.Context, keys ...string) ([]store.Entry, error) {
	var entries []store.Entry
	for _, key := range keys {
		entries = append(entries, m.entries[key])
	}
	return entries, nil
}

func (m *memoryStore) Commit(_ context.Context, txn store.Txn) error {
	for key, value := range txn.Put {
		m.entries[key] = store.Entry{Value: value, Version: txn.ID}
	}
	for _, key := range txn.Delete {
		delete(m.entries, key)
	}
	for name, delta := range txn.Add {
		m.counters[name] = store.Delta{By: m.counters[name].By + delta.By}
	}
	return nil
}

// seedJobs runs that many jobs of the owner through a real broker, ten to a conversation, and returns the resulting store.
func seedJobs(t testenv.T, count int) *memoryStore {
	ctx := context.Background()
	m := &memoryStore{entries: map[string]store.Entry{}, counters: map[string]store.Delta{}}
	embedded, err := bus.Embed(testenv.Dir(t))
	testenv.Must(t, err)
	defer embedded.Close()
	// Accepting every offer keeps the broker from writing each job to the queue on disk.
	_, err = embedded.OnOffer("claude", func(bus.Work) bool { return true })
	testenv.Must(t, err)
	shared, err := backend.Open(ctx, m, embedded, "")
	testenv.Must(t, err)
	b := broker.New(shared, broker.Options{Lease: time.Hour, KeepJobs: 24 * time.Hour, ConversationJobs: 1})
	for i := range count {
		prompt := fmt.Sprint("Look at failing test ", i)
		if i == 0 {
			prompt = "Find the needle"
		}
		j, _, err := b.Submit(ctx, broker.Submission{
			Conversation: job.Address{Caller: "token:owner", Agent: "claude", ID: fmt.Sprint("past-", i/10)},
			CallerName:   "owner",
			Request: job.Request{
				Kind:       job.KindTurn,
				Tool:       "send_message",
				Permission: job.Edit,
				Prompt:     job.TextPrompt(prompt),
			},
		})
		testenv.Must(t, err)
		offer, err := b.Inspect(ctx, bus.Work{JobID: j.ID, Conversation: j.Conversation})
		testenv.Must(t, err)
		claim, err := offer.Claim(ctx, "gone", true)
		testenv.Must(t, err)
		testenv.Must(t, claim.Finish(ctx, broker.Outcome{State: job.Completed, Output: "It passes now."}))
	}
	return m
}

// copyTo adds the content to a store that is in use. It does not overwrite existing keys, because one of them is the store's ID.
func (m *memoryStore) copyTo(t testenv.T, to store.Store) {
	ctx := context.Background()
	testenv.Must(t, to.Commit(ctx, store.Txn{ID: store.NewVersion(), Add: m.counters}))
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(m.entries)), 2000) {
		existing, err := to.Get(ctx, keys...)
		testenv.Must(t, err)
		write := store.Txn{ID: store.NewVersion(), Put: map[string][]byte{}}
		for i, key := range keys {
			if existing[i].Version == "" {
				write.Put[key] = m.entries[key].Value
			}
		}
		testenv.Must(t, to.Commit(ctx, write))
	}
}
