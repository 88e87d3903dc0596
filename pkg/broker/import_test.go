package broker_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

// importer imports conversations of one blob each.
type importer struct {
	*fixture
	blobs *blobtest.Memory
	// meanwhile, if set, is called once the blob is stored.
	meanwhile func() error
}

func newImporter(t *testing.T, adjustments ...func(*broker.Options)) *importer {
	i := &importer{fixture: setUp(t, adjustments...), blobs: blobtest.NewMemory()}
	i.UseBlobs(i.blobs)
	return i
}

func importOf(conversationID string) broker.Import {
	return broker.Import{Address: submission(conversationID, "").Conversation}
}

func (i *importer) run(wanted broker.Import, size int) (*job.Conversation, error) {
	return i.Import(i.t.Context(), wanted, func(ctx context.Context, fresh, _ *job.Conversation) error {
		head, err := blob.Write(ctx, i.blobs, broker.TranscriptOwner(fresh.UID), blobtest.Noise(size))
		fresh.Checkpoint.Transcript = job.Chain{Head: head, Packs: 1, Stored: int64(size)}
		if err == nil && i.meanwhile != nil {
			err = i.meanwhile()
		}
		return err
	})
}

func (i *importer) mustRun(wanted broker.Import, size int) *job.Conversation {
	i.t.Helper()
	c, err := i.run(wanted, size)
	testenv.Must(i.t, err)
	return c
}

// wantRefused checks that an import fails with those words, and that only the blobs of the kept conversations are left.
func (i *importer) wantRefused(wanted broker.Import, size int, cause string, kept int) {
	i.t.Helper()
	if _, err := i.run(wanted, size); err == nil || !strings.Contains(err.Error(), cause) {
		i.t.Fatalf("the import gave %v, want %q", err, cause)
	}
	i.wantOwners(kept)
}

func (i *importer) wantOwners(count int) {
	i.t.Helper()
	owners, err := i.blobs.Owners(i.t.Context())
	if err != nil || len(owners) != count {
		i.t.Fatalf("the blobs have the owners %q (%v), want %d", owners, err, count)
	}
}

func TestAnImportOutlivesTheTrashAndAJobThatNeverBegan(t *testing.T) {
	i := newImporter(t)
	c := i.mustRun(importOf("desk"), 10)
	_, err := i.Kill(t.Context(), i.submit("desk", "hello").ID, &job.Error{Code: job.Killed})
	testenv.Must(t, err)
	testenv.Must(t, i.Collector()(t.Context(), time.Now().Add(2*time.Hour)))
	_, err = i.Conversation(t.Context(), c.Address)
	testenv.Must(t, err)
	i.wantOwners(1)
}

func TestAnImportThatBreaksOffLeavesNoBlob(t *testing.T) {
	i := newImporter(t)
	i.meanwhile = func() error { return errors.New("broke off") }
	i.wantRefused(importOf("desk"), 10, "broke off", 0)

	i.meanwhile = func() error { panic("the process dies") }
	func() {
		defer func() { _ = recover() }()
		_, _ = i.run(importOf("desk"), 10)
	}()
	i.wantOwners(1)
	testenv.Must(t, i.Collector()(t.Context(), time.Now().Add(2*time.Hour)))
	i.wantOwners(0)
}

func TestAnImportReplacesOnlyWhatItsCallerMeantTo(t *testing.T) {
	i := newImporter(t)
	first := i.mustRun(importOf("desk"), 10)
	again := importOf("desk")
	i.wantRefused(again, 10, "--replace", 1)
	again.Replace = true
	again.Revision = "an earlier one"
	i.wantRefused(again, 10, "has gone on since", 1)

	again.Revision = first.Checkpoint.Revision
	second := i.mustRun(again, 10)
	i.wantOwners(1)
	if second.Turns != 2 {
		t.Errorf("the conversation has %d turns, want 2", second.Turns)
	}

	again.Revision = ""
	i.meanwhile = func() error {
		i.answer(named("desk"), "session")
		return nil
	}
	i.wantRefused(again, 10, "was used during the import", 1)
	i.submit("desk", "hello")
	i.wantRefused(again, 10, "unfinished job", 1)
}

func TestAnImportKeepsToItsCallersQuotas(t *testing.T) {
	i := newImporter(t, func(o *broker.Options) {
		o.CallerBytes = 100
		o.CallerConversations = 2
	})
	i.mustRun(importOf("first"), 60)
	i.wantRefused(importOf("second"), 60, "SHIM_MAX_STORED_MB", 1)
	replacing := importOf("first")
	replacing.Replace = true
	i.mustRun(replacing, 70)
	i.mustRun(importOf("second"), 10)
	i.wantRefused(importOf("third"), 10, "SHIM_MAX_CONTEXTS", 2)
}
