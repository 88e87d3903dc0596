package chaos_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/pkg/store"
)

const caller = "token:owner"

// checkStorage sees that the blob store has all that the conversations of a stopped load hold and nothing else, and that the
// caller's quota counts just that. It then resets the developers' conversations, and checks again.
func checkStorage(t *testing.T, d *deployment, l *load, developers *team) {
	shared := d.openBackend(t)
	awaitExactStorage(t, shared)
	gateway := d.gateways[0].Client()
	for _, developer := range developers.developers {
		developer.checkFiles(t, gateway)
	}

	for _, c := range recordsUnder[job.Conversation](t, shared.Store, backend.ConversationPrefix) {
		if c.Workspace.Source.Repo != "" {
			l.reset(c.Address.ID)
		}
	}
	awaitExactStorage(t, shared)
}

func (d *deployment) openBackend(t *testing.T) *backend.Backend {
	records, err := store.OpenRedis("redis://:" + testenv.Password + "@" + d.redis.Address)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = records.Close() })
	messages, err := bus.Connect(bus.Remote{URL: "nats://agentshim:" + testenv.Password + "@" + d.nats[0].Address, Replicas: len(d.nats)})
	testenv.Must(t, err)
	t.Cleanup(messages.Close)
	var shared *backend.Backend
	testenv.Eventually(t, time.Minute, "NATS answers", func() bool {
		shared, err = backend.Open(t.Context(), records, messages, "")
		return err == nil
	})
	return shared
}

// awaitExactStorage lets the sweepers finish, and then holds the blobs against the records.
func awaitExactStorage(t *testing.T, shared *backend.Backend) {
	deadline := time.Now().Add(2 * time.Minute)
	for hastenSweep(t, shared.Store) > 0 && time.Now().Before(deadline) {
		time.Sleep(lease / 10)
	}
	a := &audit{t: t, shared: shared, held: map[chunk.ID]int64{}, wholeOwners: map[string]bool{}}
	a.readRecords()
	a.checkChunks()
	a.checkQuota()
}

// hastenSweep makes due now what the sweepers would come back to in an hour, for the sake of paused workers.
// It returns how many such visits are left. A base's expiry is only a second away, and is left as it is.
func hastenSweep(t *testing.T, records store.Store) int {
	left := 0
	for _, prefix := range []string{"collect/", "trash/"} {
		soon := fmt.Sprintf("%s%016x/", prefix, time.Now().Add(time.Minute).UnixMicro())
		err := store.EachPage(t.Context(), records, prefix, store.End(prefix), func(keys []string) error {
			left += len(keys)
			write := store.Txn{ID: store.NewVersion(), Put: map[string][]byte{}}
			for _, key := range keys {
				if key > soon {
					write.Delete = append(write.Delete, key)
					write.Put[fmt.Sprintf("%s%016x/%s", prefix, time.Now().UnixMicro(), key[len(soon):])] = nil
				}
			}
			return records.Commit(t.Context(), write)
		})
		testenv.Must(t, err)
	}
	return left
}

func recordsUnder[T any](t *testing.T, records store.Store, prefix string) []*T {
	var found []*T
	err := store.EachPage(t.Context(), records, prefix, store.End(prefix), func(keys []string) error {
		entries, err := records.Get(t.Context(), keys...)
		for _, entry := range entries {
			found = append(found, new(T))
			err = errors.Join(err, record.Decode(entry.Value, found[len(found)-1]))
		}
		return err
	})
	testenv.Must(t, err)
	return found
}

// audit works out from the conversations and the jobs which chunks are held. It does not look at the broker's own books.
type audit struct {
	t      *testing.T
	shared *backend.Backend
	// held has the size of each chunk that a checkpoint needs.
	held map[chunk.ID]int64
	// wholeOwners keep all their blobs: the jobs, and the living conversations' change sets.
	wholeOwners map[string]bool
	// wholeBytes is what those count against the quota.
	wholeBytes int64
}

func (a *audit) readRecords() {
	for _, j := range recordsUnder[job.Job](a.t, a.shared.Store, "job/") {
		a.wholeOwners[j.UID] = true
		a.wholeBytes += j.Request.Prompt.Size() + j.Result.Output.Size()
		for _, events := range j.Result.EventTexts() {
			a.wholeBytes += events.Size()
		}
		if changes := j.Result.Changes; j.Request.Kind.IsOneShot() && changes != nil {
			a.wholeBytes += changes.Stored
			a.follow(j.ID, diff.Links, changes.Head)
		}
	}
	b := broker.New(a.shared, broker.Options{})
	for _, c := range recordsUnder[job.Conversation](a.t, a.shared.Store, backend.ConversationPrefix) {
		a.wholeOwners[broker.ChangesOwner(c.UID)] = true
		a.wholeBytes += c.Checkpoint.Changes.Stored - c.Inherited.Chains.Changes.Stored
		a.follow(c.Address.ID, diff.Links, c.Inherited.Chains.Changes.Head)
		for _, session := range c.Checkpoint.History.Earlier {
			a.follow(c.Address.ID, snapshot.Links, session.Transcript.Head)
		}
		a.hold(c, c.Checkpoint)
		a.readFiles(c)
		for turn := max(1, c.Turns-19); turn <= c.Turns; turn++ {
			checkpoint, err := b.CheckpointAfter(a.t.Context(), c.Address, turn)
			if !errors.Is(err, broker.ErrNotFound) { // as for the turns of a fork's source
				testenv.Must(a.t, err)
				a.hold(c, checkpoint)
			}
		}
	}
}

func (a *audit) hold(c *job.Conversation, checkpoint job.Checkpoint) {
	a.follow(c.Address.ID, snapshot.Links, checkpoint.Transcript.Head, checkpoint.Files.Head, checkpoint.Home.Head)
	a.follow(c.Address.ID, diff.Links, checkpoint.Changes.Head)
	for _, mount := range checkpoint.Bases {
		a.follow(c.Address.ID, snapshot.Links, mount.Base.Files.Head, mount.Base.Objects.Head)
	}
}

func (a *audit) follow(holder string, links broker.LinkReader, heads ...*blob.Ref) {
	for _, head := range heads {
		for head != nil && a.add(head) {
			parent, data, err := links(a.t.Context(), a.shared.Blobs, head)
			if err != nil {
				a.t.Errorf("lost bytes: %s cannot read a blob of %s: %v", holder, head.Owner(), err)
			}
			for _, ref := range data {
				a.add(ref)
			}
			head = parent
		}
	}
}

// add reports whether the blob is new to the audit.
func (a *audit) add(ref *blob.Ref) bool {
	var location chunk.Location
	owner, err := blob.Locate(ref, &location)
	testenv.Must(a.t, err)
	before := len(a.held)
	for i, sequence := range location.Sequences {
		a.held[chunk.Numbered(owner, sequence)] = min(chunk.Size, ref.Size-int64(i)*chunk.Size)
	}
	return len(a.held) > before
}

// readFiles reads each of a conversation's files, which verifies its hash.
func (a *audit) readFiles(c *job.Conversation) {
	layers := snapshot.Layers{Bases: c.Checkpoint.Bases, Chain: c.Checkpoint.Files}
	err := snapshot.Walk(a.t.Context(), a.shared.Blobs, layers, func(file *snapshot.File) error {
		if !file.Mode.IsRegular() {
			return nil
		}
		content := file.Open()
		defer content.Close()
		_, err := io.Copy(io.Discard, content)
		return err
	})
	if err != nil {
		a.t.Errorf("lost bytes: %s cannot read its files: %v", c.Address.ID, err)
	}
}

func (a *audit) checkChunks() {
	stored, err := a.shared.Blobs.Chunks(a.t.Context())
	testenv.Must(a.t, err)
	missing := maps.Clone(a.held)
	for _, id := range stored {
		delete(missing, id)
		if _, isHeld := a.held[id]; !isHeld && !a.wholeOwners[id.Owner] && !a.isSecondCopy(id) {
			a.t.Errorf("not held: %s", id)
		}
	}
	for id := range missing {
		a.t.Errorf("lost bytes: %s is gone", id)
	}
	a.t.Logf("the blob store has %d chunks", len(stored))
}

// isSecondCopy reports whether NATS has stored a held chunk twice, since its answer to the first write was lost.
// Such a copy is deleted with the original at the latest.
func (a *audit) isSecondCopy(id chunk.ID) bool {
	content := a.read(id)
	for other, size := range a.held {
		if other.Owner == id.Owner && size == int64(len(content)) && bytes.Equal(a.read(other), content) {
			return true
		}
	}
	return false
}

func (a *audit) read(id chunk.ID) []byte {
	content, err := a.shared.Blobs.Get(a.t.Context(), id)
	testenv.Must(a.t, err)
	return content
}

// checkQuota adds the caller's two counters up, since only the broker knows which of them a base went to.
func (a *audit) checkQuota() {
	want := a.wholeBytes
	for id, size := range a.held {
		if !a.wholeOwners[id.Owner] {
			want += size
		}
	}
	counts, err := a.shared.Store.Counts(a.t.Context(), "stored/"+caller, "bases/"+caller)
	testenv.Must(a.t, err)
	if counts[0]+counts[1] != want {
		a.t.Errorf("wrong count: %d bytes are held, and the counters have %d and %d for shared bases", want, counts[0], counts[1])
	}
}
