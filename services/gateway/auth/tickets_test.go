package auth

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

func TestATicketHasOneKindAndIsRedeemedOnce(t *testing.T) {
	signIns := tickets[string]{store: gatewaytest.Store(t), kind: "sign-in"}
	secret, err := signIns.issue(t.Context(), "ann", time.Now().Add(time.Hour))
	testenv.Must(t, err)
	if _, err := (tickets[string]{store: signIns.store, kind: "session"}).read(t.Context(), secret); !errors.Is(err, ErrUnknown) {
		t.Errorf("as another kind, the ticket gives %v", err)
	}

	var redeemed atomic.Int32
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			if value, err := signIns.redeem(t.Context(), secret); err == nil && value == "ann" {
				redeemed.Add(1)
			}
		})
	}
	readers.Wait()
	if redeemed.Load() != 1 {
		t.Errorf("the ticket was redeemed %d times", redeemed.Load())
	}
}

func TestAnExpiredTicketIsUnknownAndIsDeletedByTheNextIssue(t *testing.T) {
	all := tickets[string]{store: gatewaytest.Store(t), kind: "session"}
	issue := func(lifetime time.Duration) string {
		secret, err := all.issue(t.Context(), "ann", time.Now().Add(lifetime))
		testenv.Must(t, err)
		return secret
	}
	valid := issue(time.Hour)
	if _, err := all.read(t.Context(), issue(-time.Second)); !errors.Is(err, ErrUnknown) {
		t.Errorf("an expired ticket gives %v", err)
	}
	issue(2 * time.Hour)
	keys, err := all.store.Keys(t.Context(), ticketPrefix, store.End(ticketPrefix), store.PageSize)
	testenv.Must(t, err)
	if len(keys) != 2 || keys[0] != all.key(valid) {
		t.Errorf("the store holds %q", keys)
	}
}
