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

// draft is a store in memory, for one goroutine. A broker fills it far sooner than one that syncs each write.
type draft struct {
	store.Store
	entries  map[string]store.Entry
	counters map[string]store.Delta
}

func (d *draft) Keys(context.Context, string, string, int) ([]string, error) { return nil, nil } // no job ever waits

func (d *draft) Get(_ context.Context, keys ...string) (entries []store.Entry, _ error) {
	for _, key := range keys {
		entries = append(entries, d.entries[key])
	}
	return entries, nil
}

func (d *draft) Commit(_ context.Context, txn store.Txn) error {
	for key, value := range txn.Put {
		d.entries[key] = store.Entry{Value: value, Version: txn.ID}
	}
	for _, key := range txn.Delete {
		delete(d.entries, key)
	}
	for name, delta := range txn.Add {
		d.counters[name] = store.Delta{By: d.counters[name].By + delta.By}
	}
	return nil
}

// pastJobs returns what the owner's turns leave in a store, ten to a context.
func pastJobs(t testenv.T, count int) *draft {
	ctx := context.Background()
	d := &draft{entries: map[string]store.Entry{}, counters: map[string]store.Delta{}}
	embedded, err := bus.Embed(testenv.Dir(t))
	testenv.Must(t, err)
	defer embedded.Close()
	_, err = embedded.OnOffer("claude", func(bus.Work) bool { return true })
	testenv.Must(t, err)
	shared, err := backend.Open(ctx, d, embedded, "")
	testenv.Must(t, err)
	b := broker.New(shared, broker.Options{Lease: time.Hour, KeepJobs: 24 * time.Hour, ConversationJobs: 1})
	for i := range count {
		j, _, err := b.Submit(ctx, broker.Submission{
			Conversation: job.Address{Caller: "token:owner", Agent: "claude", ID: fmt.Sprint("past-", i/10)}, CallerName: "owner",
			Request: job.Request{
				Kind: job.KindTurn, Tool: "send_message", Permission: job.Edit, Prompt: job.TextPrompt(fmt.Sprint("Look at failing test ", i)),
			},
		})
		testenv.Must(t, err)
		offer, err := b.Inspect(ctx, bus.Work{JobID: j.ID, Conversation: j.Conversation})
		testenv.Must(t, err)
		claim, err := offer.Claim(ctx, "gone", true)
		testenv.Must(t, err)
		testenv.Must(t, claim.Finish(ctx, broker.Outcome{State: job.Completed, Output: "It passes now."}))
	}
	return d
}

// copyTo adds to a store that is in use. It leaves out the keys that are there, of which one is the store's ID.
func (d *draft) copyTo(t testenv.T, to store.Store) {
	ctx := context.Background()
	testenv.Must(t, to.Commit(ctx, store.Txn{ID: store.NewVersion(), Add: d.counters}))
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(d.entries)), 2000) {
		there, err := to.Get(ctx, keys...)
		testenv.Must(t, err)
		write := store.Txn{ID: store.NewVersion(), Put: map[string][]byte{}}
		for i, key := range keys {
			if there[i].Version == "" {
				write.Put[key] = d.entries[key].Value
			}
		}
		testenv.Must(t, to.Commit(ctx, write))
	}
	testenv.Must(t, to.Close())
}
