package broker_test

import (
	"errors"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestARequestIDJoinsItsJobAndRefusesOtherArguments(t *testing.T) {
	f := setUp(t)
	call := submission("c", "")
	call.Request.ID = "mine"
	call.Idempotency.Fingerprint = "same"
	first, _, err := f.Submit(t.Context(), call)
	testenv.Must(t, err)
	f.complete(first, job.Usage{})

	if again, joined, err := f.Submit(t.Context(), call); err != nil || !joined || again.ID != first.ID {
		t.Errorf("the retry gave %v, joined %v, %v; want job %s", again, joined, err, first.ID)
	}
	if found, err := f.JobByRequestID(t.Context(), "caller", "", "mine"); err != nil || found.ID != first.ID {
		t.Errorf("JobByRequestID gave %v, %v; want job %s", found, err, first.ID)
	}
	if _, err := f.JobByRequestID(t.Context(), "another", "", first.RequestID()); !errors.Is(err, broker.ErrNotFound) {
		t.Errorf("another caller's lookup gave %v, want %v", err, broker.ErrNotFound)
	}
	call.Idempotency.Fingerprint = "other"
	if _, _, err := f.Submit(t.Context(), call); !errors.Is(err, broker.ErrRequestIDReused) {
		t.Errorf("other arguments gave %v, want %v", err, broker.ErrRequestIDReused)
	}
}

func TestTheSameCallJoinsAJobUntilItsOutcomeIsDelivered(t *testing.T) {
	f := setUp(t)
	call := submission("c", "")
	call.Idempotency = broker.Idempotency{Fingerprint: "same", NamesConversation: true}
	wantJoined := func(when string, want bool) *job.Job {
		t.Helper()
		j, joined, err := f.Submit(t.Context(), call)
		if err != nil || joined != want {
			t.Fatalf("%s, the call gave joined %v, %v; want %v", when, joined, err, want)
		}
		return j
	}
	first := wantJoined("at first", false)
	wantJoined("while its job waits", true)
	f.complete(first, job.Usage{})
	ended := wantJoined("before anyone has had the outcome", true)
	testenv.Must(t, f.MarkDelivered(t.Context(), ended))
	wantJoined("after the delivery", false)
}
