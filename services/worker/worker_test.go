package worker

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/workertest"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// deployment is a real store, bus and broker.
type deployment struct {
	t       *testing.T
	backend *backend.Backend
	broker  *broker.Broker
}

func deploy(t *testing.T) deployment {
	records, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = records.Close() })
	shared, err := backend.Open(t.Context(), records, testenv.Bus(t), "")
	testenv.Must(t, err)
	options := broker.Options{
		Lease:               time.Hour,
		QueueTime:           time.Hour,
		WorkerWait:          time.Hour,
		KeepJobs:            time.Hour,
		ConversationJobs:    10,
		CallerJobs:          10,
		CallerConversations: 10,
		PackLinks:           snapshot.Links,
		ChangeSetLinks:      diff.Links,
	}
	return deployment{t: t, backend: shared, broker: broker.New(shared, options)}
}

// startWorker runs a worker on a disk of its own. Stop shuts it down with no time to drain, and waits for its end.
func (d deployment) startWorker(fake workertest.Agent) (stop func()) {
	settings := workertest.Settings(d.t, map[string]string{"SHIM_SPARES": "1"})
	w, err := New(Options{
		Adapter:  fake,
		Settings: settings,
		Profiles: config.NewProfiles(settings),
		Backend:  d.backend,
		Broker:   d.broker,
		Metrics:  telemetry.NewMetrics([]string{workertest.Name}),
		Writers:  &workspace.Writers{},
	})
	testenv.Must(d.t, err)
	ctx, cancel := context.WithCancel(d.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := w.Run(ctx, ctx); err != nil {
			d.t.Errorf("Run: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	d.t.Cleanup(stop)
	return stop
}

func (d deployment) submit(prompt string) (jobID string) {
	j, _, err := d.broker.Submit(d.t.Context(), broker.Submission{
		Conversation: job.Address{Caller: "caller", Agent: workertest.Name, ID: "talk"},
		Request: job.Request{
			Kind: job.KindTurn, Prompt: job.TextPrompt(prompt), Permission: job.Edit, Timeout: time.Hour, OnWorkerLost: job.FailTurn,
		},
		Slots: 1,
	})
	testenv.Must(d.t, err)
	return j.ID
}

func (d deployment) wantEnded(jobID string, code job.Code) {
	d.t.Helper()
	j, err := d.broker.Wait(d.t.Context(), jobID)
	testenv.Must(d.t, err)
	if j.Result.Error == nil || j.Result.Error.Code != code || j.Result.Output.Inline != "so far" {
		d.t.Errorf("the job ended with %+v, want %s and its words", j.Result, code)
	}
}

func TestTurnsThatAKillAndAShutdownStopAreSavedForTheNextWorker(t *testing.T) {
	d := deploy(t)
	calls := make(chan workertest.Call, 3)
	hang := func(ctx context.Context, call workertest.Call) (agent.Result, error) {
		call.Emit(job.Event{Kind: job.EventText, Text: "so far"})
		calls <- call
		<-ctx.Done()
		return agent.Result{}, context.Cause(ctx)
	}
	stopFirst := d.startWorker(hang)

	killed := d.submit("one")
	<-calls
	_, err := d.broker.Kill(t.Context(), killed, &job.Error{Code: job.Killed})
	testenv.Must(t, err)
	d.wantEnded(killed, job.Killed)

	cutOff := d.submit("two")
	<-calls
	stopFirst()
	d.wantEnded(cutOff, job.WorkerLost)

	d.startWorker(hang)
	d.submit("three")
	if call := <-calls; !slices.Equal(call.Earlier, []string{"one", "two"}) {
		t.Errorf("on the next worker, the agent remembers %q", call.Earlier)
	}
}
