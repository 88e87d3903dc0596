package bucket_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/blob/bucket"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/config"
)

// The tests on an S3 server are in tools/storage.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func storeIn(t *testing.T, dir string) *chunk.Store {
	place, err := bucket.Open(config.Bucket{Folder: dir})
	testenv.Must(t, err)
	return chunk.NewStore(chunk.Unguarded{}, place)
}

func TestFolder(t *testing.T) { blobtest.Run(t, storeIn(t, t.TempDir()), chunk.Size) }

func TestAnOwnerTakesWithItWhatACrashHasLeft(t *testing.T) {
	dir := t.TempDir()
	store := storeIn(t, dir)
	_, err := blob.Write(t.Context(), store, "owner", []byte("content"))
	testenv.Must(t, err)
	ownersFolder := filepath.Join(dir, "agentshim-chunks", "owner")
	testenv.Write(t, filepath.Join(ownersFolder, "SERIES-0.123.tmp"), "half")

	if chunks, err := store.Chunks(t.Context()); err != nil || len(chunks) != 1 {
		t.Errorf("the chunks are %v (%v), want only the whole one", chunks, err)
	}
	testenv.Must(t, store.Delete(t.Context(), "owner"))
	if _, err := os.Stat(ownersFolder); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the owner's folder is still there (%v)", err)
	}
}

func TestAWriteDoesNotBringBackAFolderThatHasGone(t *testing.T) {
	gone := filepath.Join(t.TempDir(), "gone")
	if _, err := blob.Write(t.Context(), storeIn(t, gone), "owner", blobtest.Noise(3*chunk.Size)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("Write gave %v, want a missing folder", err)
	}
}
