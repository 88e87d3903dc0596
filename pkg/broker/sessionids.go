package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// A CLI's own ID for a session is easily taken for a context_id, and an unknown context_id begins an empty conversation.
// This file keeps that from happening in silence.

// ErrSessionID is wrapped by the error for a context_id that is a CLI's ID for a session.
var ErrSessionID = errors.New("a session's id is no context_id")

const newConversationNote = "No conversation had this context_id, so a new one was begun. " +
	"To go on with a session of the agent's own CLI, run `agentshim sessions import` on the machine that has it."

// maxSessionHolders bounds the conversations that one lookup reads. A fork has the session ID of its source.
const maxSessionHolders = 8

// sessionIndexes returns the key by which a conversation is found under its session's ID, if it has one.
func sessionIndexes(c *job.Conversation) []string {
	if !isListed(c) || c.Checkpoint.SessionID == "" {
		return nil
	}
	name := strings.TrimPrefix(conversationKey(c.Address), conversationPrefix)
	return []string{sessionScope(c.Address.Caller, c.Checkpoint.SessionID) + name}
}

func sessionScope(caller, sessionID string) string {
	return sessionPrefix + callerScope(caller) + hash(strings.ToLower(sessionID)) + "/"
}

// conversationKeyIn returns the key of the conversation that a session's index key points at.
func conversationKeyIn(indexKey string) string {
	const partsOfScope = 3
	parts := strings.SplitN(indexKey, "/", partsOfScope+1)
	return conversationPrefix + parts[len(parts)-1]
}

// CheckNotSessionID fails with ErrSessionID if one of a caller's conversations has that session ID. The error names it.
func (b *Broker) CheckNotSessionID(ctx context.Context, caller, id string) error {
	scope := sessionScope(caller, id)
	indexKeys, err := b.store.Keys(ctx, scope, store.End(scope), maxSessionHolders)
	if err != nil {
		return err
	}
	for _, indexKey := range indexKeys {
		c, err := read[job.Conversation](ctx, b, conversationKeyIn(indexKey))
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if slices.Contains(sessionIndexes(c), indexKey) { // The first release leaves keys behind.
			return fmt.Errorf("%w: %s is the sessionId of your conversation %q with %s, so give that name instead",
				ErrSessionID, id, c.Address.ID, c.Address.Agent)
		}
	}
	return nil
}

// checkNewID is for a submission whose conversation does not exist. It returns the notes for the job that begins it.
func (t *txn) checkNewID(submission *Submission) (notes []string, err error) {
	isMeantToBeNew := !submission.Idempotency.NamesConversation || submission.CreateNew || submission.Fork != nil
	if isMeantToBeNew {
		return nil, nil
	}
	address := submission.Conversation
	if err := t.broker.CheckNotSessionID(t.ctx, address.Caller, address.ID); err != nil {
		return nil, err
	}
	if submission.NativeAgent != "" {
		return nil, fmt.Errorf("%w: %s is a session of your own %s, so bring it in with `agentshim sessions import %[2]s`, "+
			"or set create_new (--new) to begin an empty conversation", ErrSessionID, address.ID, submission.NativeAgent)
	}
	if looksLikeSessionID(address.ID) {
		return []string{newConversationNote}, nil
	}
	return nil, nil
}

// looksLikeSessionID reports whether an ID is a UUID with its hyphens, as those of all three CLIs are.
func looksLikeSessionID(id string) bool {
	parsed, err := uuid.Parse(id)
	return err == nil && strings.EqualFold(parsed.String(), id)
}

// withAcceptanceNotes returns a job's result with the notes that the job got when it was accepted, if any.
func withAcceptanceNotes(result job.Result, j *job.Job) job.Result {
	for _, note := range []string{FilesNotRewound, missingTurnsNote, newConversationNote} {
		if slices.Contains(j.Result.Notes, note) && j.Turn > 0 {
			result.Notes = slices.Concat([]string{note}, result.Notes)
		}
	}
	return result
}

// mendSessionIndex makes up for the first release, which neither writes the index of session IDs nor deletes from it.
func (b *Broker) mendSessionIndex(ctx context.Context) error {
	settle := func(indexKeys []string) error { return b.settleSessionKeys(ctx, indexKeys) }
	addMissing := func(keys []string) error {
		var indexKeys []string
		err := eachRecord(ctx, b, keys, func(c *job.Conversation) error {
			indexKeys = append(indexKeys, sessionIndexes(c)...)
			return nil
		})
		return errors.Join(err, settle(indexKeys))
	}
	return errors.Join(
		store.EachPage(ctx, b.store, conversationPrefix, store.End(conversationPrefix), addMissing),
		store.EachPage(ctx, b.store, sessionPrefix, store.End(sessionPrefix), settle),
	)
}

// settleSessionKeys writes those of the index keys that their conversations call for, and deletes the others.
func (b *Broker) settleSessionKeys(ctx context.Context, indexKeys []string) error {
	keys := slices.Clone(indexKeys)
	for _, indexKey := range indexKeys {
		keys = append(keys, conversationKeyIn(indexKey))
	}
	t := newTxn(ctx, b, nil, nil)
	t.fetch(keys...)
	write := store.Txn{ID: store.NewVersion(), Urgent: true, Put: map[string][]byte{}, Expect: map[string]store.Version{}}
	for _, indexKey := range indexKeys {
		key := conversationKeyIn(indexKey)
		isWanted := slices.Contains(sessionIndexes(load(t, t.conversations, key).before), indexKey)
		isThere := t.entries[indexKey].Version != ""
		switch {
		case isWanted == isThere:
			continue
		case isWanted:
			write.Put[indexKey] = nil
		default:
			write.Delete = append(write.Delete, indexKey)
		}
		write.Expect[key] = t.entries[key].Version
	}
	if t.readErr != nil || len(write.Expect) == 0 {
		return t.readErr
	}
	err := b.store.Commit(ctx, write)
	if errors.Is(err, store.ErrConflict) {
		return b.settleSessionKeys(ctx, indexKeys)
	}
	return err
}
