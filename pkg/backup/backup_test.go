package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/backup"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/blob/bucket"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newParts returns empty parts, whose blobs go to NATS if folder is empty.
func newParts(t *testing.T, folder string) backend.Parts {
	records, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, records.Close()) })
	parts := backend.Parts{Store: records, Bus: testenv.Bus(t)}
	if folder != "" {
		parts.Bucket, err = bucket.Open(config.Bucket{Folder: folder})
		testenv.Must(t, err)
	}
	return parts
}

func open(t *testing.T, parts backend.Parts) *backend.Backend {
	t.Helper()
	opened, err := parts.Open(t.Context(), "")
	testenv.Must(t, err)
	return opened
}

// add stores a blob, a record that refers to it, and a count.
func add(t *testing.T, to *backend.Backend, key string, content []byte) {
	ref, err := blob.Write(t.Context(), to.Blobs, "owner", content)
	testenv.Must(t, err)
	encoded, err := ref.MarshalJSON()
	testenv.Must(t, err)
	txn := store.Txn{ID: store.NewVersion(), Put: map[string][]byte{key: encoded}, Add: map[string]store.Delta{"count": {By: 1}}}
	testenv.Must(t, to.Store.Commit(t.Context(), txn))
}

// wantContent checks that the backend has what add has stored for want, and no other record.
func wantContent(t *testing.T, in *backend.Backend, want map[string][]byte) {
	t.Helper()
	keys, err := in.Store.Keys(t.Context(), "", store.End(""), 100)
	testenv.Must(t, err)
	keys = slices.DeleteFunc(keys, backend.IsOwnKey)
	if diff := cmp.Diff(slices.Sorted(maps.Keys(want)), keys); diff != "" {
		t.Fatalf("the keys differ (-want +got):\n%s", diff)
	}
	entries, err := in.Store.Get(t.Context(), keys...)
	testenv.Must(t, err)
	for i, key := range keys {
		ref := &blob.Ref{}
		testenv.Must(t, ref.UnmarshalJSON(entries[i].Value))
		if got, err := blob.Read(t.Context(), in.Blobs, ref); err != nil || !bytes.Equal(got, want[key]) {
			t.Errorf("the blob of %s has %d bytes (%v), want the %d that were stored", key, len(got), err, len(want[key]))
		}
	}
	if counts, err := in.Store.Counts(t.Context(), "count"); err != nil || counts[0] != int64(len(want)) {
		t.Errorf("the count is %v (%v), want %d", counts, err, len(want))
	}
}

func take(t *testing.T, source *backend.Backend) []byte {
	t.Helper()
	var archive bytes.Buffer
	testenv.Must(t, backup.Write(t.Context(), source, "v1", &archive))
	return archive.Bytes()
}

func restore(t *testing.T, archive []byte, into backend.Parts) error {
	return into.Restore(t.Context(), "", func(ctx context.Context, target *backend.Backend) error {
		return backup.Load(ctx, bytes.NewReader(archive), target)
	})
}

func TestABackupGoesIntoAnyKindOfBackendAndOnFromThere(t *testing.T) {
	t.Parallel()
	want := map[string][]byte{}
	current := open(t, newParts(t, ""))
	for i, folder := range []string{"", t.TempDir(), t.TempDir(), "", ""} {
		key := fmt.Sprint(backend.ConversationPrefix, i)
		want[key] = append(blobtest.Noise(i%2*chunk.Size), byte(i))
		add(t, current, key, want[key])
		wantContent(t, current, want)

		archive := take(t, current)
		if summary, err := backup.Verify(bytes.NewReader(archive)); err != nil || summary.Conversations != len(want) {
			t.Fatalf("Verify gave %v, %v; want %d conversations", summary, err, len(want))
		}
		next := newParts(t, folder)
		testenv.Must(t, restore(t, archive, next))
		current = open(t, next)
		wantContent(t, current, want)
	}
}

func TestANewBlobDoesNotTakeTheNameOfARestoredOne(t *testing.T) {
	t.Parallel()
	source := open(t, newParts(t, ""))
	_, err := blob.Write(t.Context(), source.Blobs, "deleted", []byte("NATS gives this the number 1"))
	testenv.Must(t, err)
	testenv.Must(t, source.Blobs.Delete(t.Context(), "deleted"))
	add(t, source, "restored", []byte("number 2"))

	target := newParts(t, "")
	testenv.Must(t, restore(t, take(t, source), target))
	restored := open(t, target)
	add(t, restored, "new", []byte("this NATS's second chunk"))
	wantContent(t, restored, map[string][]byte{"restored": []byte("number 2"), "new": []byte("this NATS's second chunk")})
}

// interrupting calls a function just after the store's snapshot has begun.
type interrupting struct {
	store.Store
	meanwhile func()
}

func (s interrupting) Snapshot(ctx context.Context, read func(store.Snapshot) error) error {
	return s.Store.Snapshot(ctx, func(snapshot store.Snapshot) error {
		s.meanwhile()
		return read(snapshot)
	})
}

func TestABackupIsOfOneInstantWhateverHappensMeanwhile(t *testing.T) {
	t.Parallel()
	source := open(t, newParts(t, ""))
	add(t, source, "before", []byte("before"))
	source.Store = interrupting{Store: source.Store, meanwhile: func() {
		testenv.Must(t, source.Store.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Delete: []string{"before"}}))
		_ = source.Blobs.Delete(t.Context(), "owner")
		add(t, source, "after", []byte("after"))
	}}
	target := newParts(t, "")
	testenv.Must(t, restore(t, take(t, source), target))
	wantContent(t, open(t, target), map[string][]byte{"before": []byte("before")})
}

func TestABucketThatIsNotMountedGivesNoBackup(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	source := open(t, newParts(t, folder))
	add(t, source, "key", []byte("content"))
	testenv.Must(t, os.RemoveAll(folder))
	var archive bytes.Buffer
	if err := backup.Write(t.Context(), source, "v1", &archive); !errors.Is(err, backend.ErrWrongBucket) {
		t.Errorf("Write gave %v, want %v", err, backend.ErrWrongBucket)
	}
	if _, err := backup.Verify(&archive); !errors.Is(err, backup.ErrDamaged) {
		t.Errorf("what it wrote gave %v, want %v", err, backup.ErrDamaged)
	}
}

func TestARestoreOverwritesNothing(t *testing.T) {
	t.Parallel()
	source := open(t, newParts(t, ""))
	add(t, source, "key", []byte("content"))
	archive := take(t, source)

	withOnlyBlobs := newParts(t, "")
	withOnlyBlobs.Bus = source.Bus
	for named, target := range map[string]backend.Parts{"the store is not empty": source.Parts, "NATS is not empty": withOnlyBlobs} {
		if err := restore(t, archive, target); err == nil || !strings.Contains(err.Error(), named) {
			t.Errorf("Restore gave %v, want %q", err, named)
		}
	}
	wantContent(t, open(t, source.Parts), map[string][]byte{"key": []byte("content")})
}

func TestNoProcessStartsOnHalfARestoreAndTheNextRestoreReplacesIt(t *testing.T) {
	t.Parallel()
	archiveOf := func(key string) []byte {
		source := open(t, newParts(t, t.TempDir()))
		add(t, source, key, []byte(key))
		return take(t, source)
	}
	target := newParts(t, "")
	err := target.Restore(t.Context(), "", func(ctx context.Context, into *backend.Backend) error {
		testenv.Must(t, backup.Load(ctx, bytes.NewReader(archiveOf("first")), into))
		return io.ErrUnexpectedEOF
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("Restore gave %v", err)
	}
	if _, err := target.Open(t.Context(), ""); !errors.Is(err, backend.ErrRestoring) {
		t.Errorf("Open gave %v, want %v", err, backend.ErrRestoring)
	}

	testenv.Must(t, restore(t, archiveOf("second"), target))
	restored := open(t, target)
	wantContent(t, restored, map[string][]byte{"second": []byte("second")})
	if chunks, err := restored.Blobs.Chunks(t.Context()); err != nil || len(chunks) != 1 {
		t.Errorf("the chunks are %v (%v), want only the second backup's", chunks, err)
	}
}
