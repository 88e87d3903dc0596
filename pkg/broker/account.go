package broker

import (
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// account is the collector's record of a conversation that has more blobs than its last checkpoint shows, or whose blobs others hold.
// It lasts for as long as any of those blobs does, which may be longer than the conversation. Most conversations have none.
//
// It is no part of the conversation's record, which the first release would rewrite without it.
type account struct {
	// Address is where the conversation is, unless it has been deleted.
	Address job.Address `json:"address"`
	// Extra counts against the caller's quota, beside what the conversation itself does. It is the size of the packs that only earlier
	// turns hold, or of all that the forks of a deleted conversation hold. After a change it is an estimate,
	// until the collector's next visit.
	Extra int64 `json:"extra,omitempty"`
	// UpdatedAt makes each edit a write, so that a collector can tell when its figures are out of date.
	UpdatedAt time.Time `json:"updatedAt"`
}

func accountKey(uid string) string { return accountPrefix + uid }

// account returns a conversation's account for editing, and opens it if need be.
func (t *txn) account(c *job.Conversation) *account {
	e := load(t, t.accounts, accountKey(c.UID))
	if e.after == nil {
		e.after = &account{Address: c.Address}
	}
	e.after.UpdatedAt = t.now
	return e.after
}

// conversationOf returns the conversation with that UID, or nil if it has been deleted or has no account.
func (t *txn) conversationOf(uid string) *job.Conversation {
	found := load(t, t.accounts, accountKey(uid)).after
	if found == nil {
		return nil
	}
	if c := t.conversation(found.Address); c != nil && c.UID == uid {
		return c
	}
	return nil
}

// storedBy returns what a conversation counts against its caller's quota.
func (t *txn) storedBy(c *job.Conversation) int64 {
	if found := load(t, t.accounts, accountKey(c.UID)).after; found != nil {
		return c.Stored() + found.Extra
	}
	return c.Stored()
}

// collectAt has the collector visit a conversation that lives on. Without an account, the collector would take it for deleted.
func (t *txn) collectAt(due time.Time, c *job.Conversation) {
	t.account(c)
	t.collectKeys = append(t.collectKeys, collectKey(due, c.UID))
}

// collectLostTurn has what a lost turn has stored deleted at once, and again later, since its worker may still be writing.
func (t *txn) collectLostTurn(c *job.Conversation) {
	if isListed(c) {
		t.collectAt(t.now, c)
		t.collectAt(t.now.Add(trashGrace), c)
	}
}
