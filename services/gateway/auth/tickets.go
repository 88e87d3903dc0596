package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// A ticket's key is its expiry and the hash of its secret, so expired tickets come first.
const ticketPrefix = "ticket/"

// Tickets keeps values that any gateway can read for a while, given a secret. Only the secret's hash is stored.
type Tickets struct{ Store store.Store }

// Issue stores a value and returns its secret. The kind keeps one sort of ticket from passing for another.
// It also deletes expired tickets, more of them than it adds.
func (t Tickets) Issue(ctx context.Context, kind string, value any, expires time.Time) (string, error) {
	secret := sortableTime(expires) + "." + rand.Text()
	encoded, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	expired, err := t.Store.Keys(ctx, ticketPrefix, ticketPrefix+sortableTime(time.Now()), store.PageSize)
	if err != nil {
		return "", err
	}
	err = t.Store.Commit(ctx, store.Txn{
		ID:     store.NewVersion(),
		Put:    map[string][]byte{ticketKey(kind, secret): encoded},
		Delete: expired,
		Urgent: true, // a full store is emptied in the console, which cannot be opened without a ticket
	})
	return secret, err
}

// Read decodes a ticket's value, and fails with ErrUnknown if there is none. With useUp, only one reader ever gets it.
func (t Tickets) Read(ctx context.Context, kind, secret string, useUp bool, into any) error {
	key := ticketKey(kind, secret)
	entries, err := store.GetWithRetry(ctx, t.Store, key)
	if err != nil {
		return err
	}
	ticket := entries[0]
	if ticket.Version == "" || key < ticketPrefix+sortableTime(time.Now()) {
		return ErrUnknown
	}
	if useUp {
		err := t.Store.Commit(ctx, store.Txn{
			ID:     store.NewVersion(),
			Expect: map[string]store.Version{key: ticket.Version},
			Delete: []string{key},
			Urgent: true,
		})
		if errors.Is(err, store.ErrConflict) {
			return ErrUnknown
		}
		if err != nil {
			return err
		}
	}
	return json.Unmarshal(ticket.Value, into)
}

func ticketKey(kind, secret string) string {
	expires, _, _ := strings.Cut(job.CutBytes(secret, 16), ".")
	sum := sha256.Sum256([]byte(kind + secret))
	return ticketPrefix + url.PathEscape(expires) + "/" + hex.EncodeToString(sum[:16])
}

func sortableTime(t time.Time) string { return fmt.Sprintf("%016x", t.UnixMicro()) }
