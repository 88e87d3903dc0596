package natsblob_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// releasedChunkBytes is the size of the first release's chunks.
const releasedChunkBytes = 512 << 10

func TestStore(t *testing.T) {
	blobtest.Run(t, testenv.Bus(t).Blobs(), releasedChunkBytes)
}

func TestAReferenceIsWhatTheFirstReleaseWrote(t *testing.T) {
	store := testenv.Bus(t).Blobs()
	for _, c := range []struct {
		size   int
		chunks string
	}{{0, "null"}, {releasedChunkBytes, "[1]"}, {releasedChunkBytes + 1, "[2,3]"}} {
		content := make([]byte, c.size)
		ref, err := blob.Write(t.Context(), store, "owner", content)
		testenv.Must(t, err)
		got, err := json.Marshal(ref)
		testenv.Must(t, err)
		want := fmt.Sprintf(`{"owner":"owner","chunks":%s,"size":%d,"sha256":"%x"}`, c.chunks, c.size, sha256.Sum256(content))
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnotherStoresBlobIsUnreachableButNotLost(t *testing.T) {
	store := testenv.Bus(t).Blobs()
	own, err := blob.Write(t.Context(), store, "owner", []byte("own"))
	testenv.Must(t, err)
	foreign, err := blob.Write(t.Context(), blobtest.NewMemory(), "owner", []byte("foreign"))
	testenv.Must(t, err)

	if _, err := blob.Read(t.Context(), store, foreign); !errors.Is(err, blob.ErrUnreachable) {
		t.Errorf("Read gave %v, want ErrUnreachable", err)
	}
	listing, err := store.List(t.Context(), "owner")
	testenv.Must(t, err)
	if err := listing.DeleteExcept(t.Context(), []*blob.Ref{foreign}); !errors.Is(err, blob.ErrUnreachable) {
		t.Errorf("DeleteExcept gave %v, want ErrUnreachable", err)
	}
	_, err = blob.Read(t.Context(), store, own)
	testenv.Must(t, err)
}
