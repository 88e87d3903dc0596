package bus

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// embed returns a prepared bus with its server's files in dir.
func embed(t *testing.T, dir string) *Bus {
	t.Helper()
	b, err := Embed(dir)
	must(t, err)
	t.Cleanup(b.Close)
	must(t, b.Prepare(t.Context()))
	return b
}

func newBus(t *testing.T) *Bus { return embed(t, t.TempDir()) }

// receive returns the next value from a channel. The time limit only keeps a failing test from hanging.
func receive[T any](t *testing.T, channel <-chan T) T {
	t.Helper()
	select {
	case value := <-channel:
		return value
	case <-time.After(10 * time.Second):
		t.Fatal("nothing was received")
		panic("unreachable")
	}
}

func workFor(agent, jobID string) Work {
	return Work{JobID: jobID, Conversation: job.Address{Caller: "owner", Agent: agent, ID: "chat"}}
}

func TestTheStoreIDAndTheBlobsOutliveTheProcess(t *testing.T) {
	dir := t.TempDir()
	b := embed(t, dir)
	if id, err := b.StoreID(t.Context()); id != "" || err != nil {
		t.Errorf("a new server has the store ID %q, %v", id, err)
	}
	must(t, b.SetStoreID(t.Context(), "store"))
	ref, err := blob.Write(t.Context(), b.Blobs(), "owner", []byte("content"))
	must(t, err)
	b.Close()

	b = embed(t, dir)
	if id, err := b.StoreID(t.Context()); id != "store" || err != nil {
		t.Errorf("StoreID = %q, %v; want store", id, err)
	}
	_, err = blob.Read(t.Context(), b.Blobs(), ref)
	must(t, err)
	must(t, b.CheckWrites(t.Context()))
}

func TestAfterARestartTheBusReconnectsAndKeepsItsSubscriptions(t *testing.T) {
	b := newBus(t)
	stop, err := b.OnOffer("claude", func(Work) bool { return true })
	must(t, err)
	defer stop()
	must(t, b.Enqueue(t.Context(), workFor("claude", "queued")))
	reconnected := b.Reconnected()

	b.supervisor.mu.Lock()
	b.supervisor.server.Stop()
	b.supervisor.mu.Unlock()
	b.supervisor.repair(t.Context())

	receive(t, reconnected)
	if isClosed(b.Reconnected()) {
		t.Error("Reconnected reports the same reconnect again")
	}
	if taken, err := b.Offer(t.Context(), workFor("claude", "offered")); !taken || err != nil {
		t.Errorf("Offer = %v, %v; want it taken", taken, err)
	}
	if got := takeNext(t, openQueue(t, b, "claude")); got.JobID != "queued" {
		t.Errorf("the queue has %v", got)
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func TestOnlyAServerThatHasStoppedWritingIsRestarted(t *testing.T) {
	b, err := Embed(t.TempDir())
	must(t, err)
	defer b.Close()
	for _, checkErr := range []error{nil, context.DeadlineExceeded, ErrDiskFull} {
		b.supervisor.checkWrites = func(context.Context) error { return checkErr }
		reconnected := b.Reconnected()
		b.supervisor.repair(t.Context())
		want := errors.Is(checkErr, ErrDiskFull)
		if got := isClosed(reconnected); got != want {
			t.Errorf("after a check that gave %v, restarted = %v, want %v", checkErr, got, want)
		}
	}
}

func TestAClosedServerIsNotRestarted(t *testing.T) {
	b := newBus(t)
	b.Close()
	b.supervisor.repair(t.Context())
	if b.supervisor.server.IsUp() {
		t.Error("the server runs again")
	}
}
