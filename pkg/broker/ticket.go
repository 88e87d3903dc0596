package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// A ticket is a value that any gateway can read for a while, given a secret. Only the secret's hash is stored.

// IssueTicket returns the secret. The kind keeps one sort of ticket from passing for another.
func (b *Broker) IssueTicket(ctx context.Context, kind string, value any, expires time.Time) (string, error) {
	secret := strings.TrimSuffix(oldestFirst(expires), "/") + "." + rand.Text()
	encoded, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	// It is urgent since the console, where conversations are reset, cannot be opened without one.
	return secret, b.store.Commit(ctx, store.Txn{
		ID: store.NewVersion(), Urgent: true, Put: map[string][]byte{ticketKey(kind, secret): encoded},
	})
}

func ticketKey(kind, secret string) string {
	expires, _, _ := strings.Cut(job.CutBytes(secret, 16), ".")
	return ticketPrefix + url.PathEscape(expires) + "/" + hash(kind+secret)
}

// ReadTicket fails with ErrNotFound for one that has expired. With useUp, only one reader ever gets it.
func (b *Broker) ReadTicket(ctx context.Context, kind, secret string, useUp bool, into any) error {
	key := ticketKey(kind, secret)
	entries, err := b.get(ctx, key)
	if err != nil {
		return err
	}
	if entries[0].Version == "" || key < ticketPrefix+oldestFirst(time.Now()) {
		return ErrNotFound
	}
	if useUp {
		err = b.store.Commit(ctx, store.Txn{
			ID: store.NewVersion(), Urgent: true, Expect: map[string]store.Version{key: entries[0].Version}, Delete: []string{key},
		})
	}
	if errors.Is(err, store.ErrConflict) {
		return ErrNotFound
	}
	return cmp.Or(err, json.Unmarshal(entries[0].Value, into))
}
