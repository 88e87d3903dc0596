// Package gatewaytest gives the gateway's tests a real broker, on bbolt and an embedded NATS. The test itself plays the worker.
package gatewaytest

import (
	"context"
	"maps"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/pkg/store"
)

// OwnerToken is the SHIM_TOKEN of Settings.
const OwnerToken = "owner-token"

// Deployment is a backend and its broker, with no worker.
type Deployment struct {
	Backend *backend.Backend
	Broker  *broker.Broker
	// Accepted receives each job that the broker accepts.
	Accepted chan *job.Job

	t testing.TB
}

// New starts a deployment that is stopped at the end of the test.
func New(t testing.TB) *Deployment {
	t.Helper()
	messages, err := bus.Embed(t.TempDir())
	must(t, err)
	t.Cleanup(messages.Close)
	shared, err := backend.Open(t.Context(), Store(t), messages, "")
	must(t, err)
	d := &Deployment{Backend: shared, Accepted: make(chan *job.Job, 100), t: t}
	d.Broker = broker.New(shared, broker.Options{
		Lease:               time.Minute,
		QueueTime:           time.Hour,
		WorkerWait:          time.Hour,
		PauseTime:           time.Hour,
		KeepJobs:            time.Hour,
		ConversationJobs:    10,
		CallerJobs:          100,
		CallerConversations: 100,
		Observe: func(_ context.Context, j *job.Job) {
			if !j.State.Final() {
				d.Accepted <- new(*j)
			}
		},
		PackLinks:      snapshot.Links,
		ChangeSetLinks: diff.Links,
	})
	return d
}

// Store opens an empty store that is closed at the end of the test.
func Store(t testing.TB) store.Store {
	t.Helper()
	records, err := store.OpenBolt(filepath.Join(t.TempDir(), "store.db"))
	must(t, err)
	t.Cleanup(func() { must(t, records.Close()) })
	return records
}

// Settings returns the settings that OwnerToken and the given variables make.
func Settings(t testing.TB, variables map[string]string) *config.Settings {
	t.Helper()
	environment := map[string]string{"SHIM_TOKEN": OwnerToken}
	maps.Copy(environment, variables)
	settings, err := config.Load(environment)
	must(t, err)
	return settings
}

// Finish does a worker's part: it claims a dispatched job, and ends it with that outcome. It may be called from any goroutine.
func (d *Deployment) Finish(j *job.Job, outcome broker.Outcome) {
	d.t.Helper()
	if err := d.finish(d.t.Context(), j, outcome); err != nil {
		d.t.Errorf("finish job %s: %v", j.ID, err)
	}
}

func (d *Deployment) finish(ctx context.Context, j *job.Job, outcome broker.Outcome) error {
	offer, err := d.Broker.Inspect(ctx, bus.Work{JobID: j.ID, Conversation: j.Conversation})
	if err != nil {
		return err
	}
	claim, err := offer.Claim(ctx, "worker", true)
	if err != nil {
		return err
	}
	return claim.Finish(ctx, outcome)
}

// Begin does a worker's part up to the prompt: it claims a dispatched job, and begins or resumes its turn in a private workspace.
func (d *Deployment) Begin(j *job.Job) *broker.Claim {
	d.t.Helper()
	offer, err := d.Broker.Inspect(d.t.Context(), bus.Work{JobID: j.ID, Conversation: j.Conversation})
	must(d.t, err)
	claim, err := offer.Claim(d.t.Context(), "worker", false)
	must(d.t, err)
	must(d.t, claim.Begin(d.t.Context(), job.Workspace{Private: true}))
	return claim
}

// FinishNext finishes the next job that is accepted, while the test waits in the call that starts it.
func (d *Deployment) FinishNext(outcome broker.Outcome) {
	done := make(chan struct{})
	d.t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		select {
		case j := <-d.Accepted:
			// The caller may see the outcome, and the test end, before Finish has returned.
			if err := d.finish(context.Background(), j, outcome); err != nil {
				d.t.Errorf("finish job %s: %v", j.ID, err)
			}
		case <-d.t.Context().Done():
			d.t.Error("no job was accepted")
		}
	}()
}

// Answer returns the outcome of a turn that has completed with that output.
func Answer(output string) broker.Outcome {
	return broker.Outcome{State: job.Completed, Output: output}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
