package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// A ticket's key is its expiry and the hash of its secret, so expired tickets come first.
const ticketPrefix = "ticket/"

var errStoreUnavailable = errors.New("the store does not answer: try again")

// tickets keeps values of one kind, which any gateway can read until they expire, given their secret. Only the secret's hash is stored.
type tickets[Value any] struct {
	store store.Store
	// kind is hashed with the secret, so a ticket cannot pass for one of another kind.
	kind string
}

// issue stores a value and returns its secret. The same write deletes up to a page of expired tickets, so they cannot pile up.
func (t tickets[Value]) issue(ctx context.Context, value Value, expires time.Time) (string, error) {
	secret := sortableTime(expires) + "." + rand.Text()
	encoded, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	expired, err := t.store.Keys(ctx, ticketPrefix, firstValidKey(), store.PageSize)
	if err != nil {
		return "", err
	}
	err = t.store.Commit(ctx, store.Txn{
		ID:     store.NewVersion(),
		Put:    map[string][]byte{t.key(secret): encoded},
		Delete: expired,
		Urgent: true, // a full store is emptied in the console, which cannot be opened without a ticket
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// read returns a ticket's value. It fails with ErrUnknown if there is none, or if it has expired.
func (t tickets[Value]) read(ctx context.Context, secret string) (Value, error) {
	value, _, err := t.load(ctx, t.key(secret))
	return value, err
}

// redeem is read that deletes the ticket. Of several concurrent calls, only one gets the value.
func (t tickets[Value]) redeem(ctx context.Context, secret string) (Value, error) {
	var none Value
	key := t.key(secret)
	value, version, err := t.load(ctx, key)
	if err != nil {
		return none, err
	}
	err = t.store.Commit(ctx, store.Txn{
		ID:     store.NewVersion(),
		Expect: map[string]store.Version{key: version},
		Delete: []string{key},
		Urgent: true,
	})
	switch {
	case errors.Is(err, store.ErrConflict):
		return none, ErrUnknown
	case err != nil:
		return none, hideStoreError(ctx, err)
	}
	return value, nil
}

func (t tickets[Value]) load(ctx context.Context, key string) (Value, store.Version, error) {
	var value Value
	entries, err := store.GetWithRetry(ctx, t.store, key)
	if err != nil {
		return value, "", hideStoreError(ctx, err)
	}
	entry := entries[0]
	if entry.Version == "" || key < firstValidKey() {
		return value, "", ErrUnknown
	}
	if err := json.Unmarshal(entry.Value, &value); err != nil {
		return value, "", hideStoreError(ctx, err)
	}
	return value, entry.Version, nil
}

func (t tickets[Value]) key(secret string) string {
	expires, _, _ := strings.Cut(job.CutBytes(secret, 16), ".")
	sum := sha256.Sum256([]byte(t.kind + secret))
	return ticketPrefix + url.PathEscape(expires) + "/" + hex.EncodeToString(sum[:16])
}

// firstValidKey sorts after the key of every ticket that has expired, and before all others.
func firstValidKey() string { return ticketPrefix + sortableTime(time.Now()) }

func sortableTime(t time.Time) string { return fmt.Sprintf("%016x", t.UnixMicro()) }

// hideStoreError keeps the store's error in the log, since it may name addresses and the reader has not signed in.
func hideStoreError(ctx context.Context, err error) error {
	slog.WarnContext(ctx, "cannot read a session", "error", err)
	return errStoreUnavailable
}
