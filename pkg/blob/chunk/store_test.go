package chunk_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// readOnly is a place that answers Get with a function.
type readOnly struct {
	chunk.Place
	get func(chunk.ID) ([]byte, error)
}

func (p readOnly) Get(_ context.Context, id chunk.ID) ([]byte, error) { return p.get(id) }

func failingWith(err error) readOnly {
	return readOnly{get: func(chunk.ID) ([]byte, error) { return nil, err }}
}

// holding returns a place that has content as one blob, and that blob's reference. Each Get calls before first.
func holding(t *testing.T, content []byte, before func()) (readOnly, *blob.Ref) {
	chunks := map[chunk.ID][]byte{}
	for start := 0; start < len(content); start += chunk.Size {
		chunks[chunk.InSeries("owner", "series", int64(len(chunks)))] = content[start:min(start+chunk.Size, len(content))]
	}
	ref, err := blob.NewRef("owner", int64(len(content)), nil, chunk.Location{Series: "series"})
	testenv.Must(t, err)
	return readOnly{get: func(id chunk.ID) ([]byte, error) {
		before()
		return chunks[id], nil
	}}, ref
}

func withFallback(home chunk.Place) *chunk.Store {
	return chunk.NewStore(chunk.Unguarded{}, home, failingWith(blob.ErrDamaged))
}

func TestSmallReadsInOrderFetchEachChunkOnceAndAheadOfTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const chunks = 40
		var requests atomic.Int32
		place, ref := holding(t, make([]byte, chunks*chunk.Size), func() {
			requests.Add(1)
			time.Sleep(time.Second)
		})
		start := time.Now()
		whole := io.NewSectionReader(withFallback(place).Open(t.Context(), ref), 0, ref.Size)
		_, err := io.Copy(io.Discard, whole)
		testenv.Must(t, err)
		if took := time.Since(start); requests.Load() != chunks || took > chunks/4*time.Second {
			t.Errorf("%d chunks took %d requests and %v", chunks, requests.Load(), took)
		}
	})
}

func TestReadsHereAndThereFetchNothingAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int32
		place, ref := holding(t, make([]byte, 10*chunk.Size), func() { requests.Add(1) })
		reader := withFallback(place).Open(t.Context(), ref)
		for _, index := range []int64{0, 7, 3, 5} {
			_, err := reader.ReadAt(make([]byte, 100), index*chunk.Size)
			testenv.Must(t, err)
		}
		synctest.Wait()
		if requests.Load() != 4 {
			t.Errorf("4 reads took %d requests", requests.Load())
		}
	})
}

func TestAnyReadsGiveWhatWasWritten(t *testing.T) {
	testenv.SeedRapid(t)
	content := blobtest.Noise(5*chunk.Size + 7)
	place, ref := holding(t, content, func() {})
	store := withFallback(place)
	rapid.Check(t, func(t *rapid.T) {
		reader := store.Open(t.Context(), ref)
		for range 6 {
			offset := max(0, rapid.IntRange(0, 5).Draw(t, "chunk")*chunk.Size+rapid.IntRange(-9, 9).Draw(t, "from its start"))
			buffer := make([]byte, rapid.IntRange(1, 20).Draw(t, "length"))
			n, _ := reader.ReadAt(buffer, int64(offset))
			if want := content[min(offset, len(content)):min(offset+len(buffer), len(content))]; !bytes.Equal(buffer[:n], want) {
				t.Fatalf("ReadAt(%d) = %x, want %x", offset, buffer[:n], want)
			}
		}
	})
}

func TestAChunkThatMovesDuringItsReadIsFound(t *testing.T) {
	hasMoved := false
	home := readOnly{get: func(chunk.ID) ([]byte, error) {
		if !hasMoved {
			return nil, blob.ErrDamaged
		}
		return []byte("moved"), nil
	}}
	source := readOnly{get: func(chunk.ID) ([]byte, error) {
		hasMoved = true
		return nil, blob.ErrDamaged
	}}
	if data, err := chunk.NewStore(chunk.Unguarded{}, home, source).Get(t.Context(), chunk.ID{}); string(data) != "moved" {
		t.Errorf("Get gave %q, %v", data, err)
	}
}

func TestAChunkIsLostOnlyIfEveryPlaceSaysSo(t *testing.T) {
	down := failingWith(fmt.Errorf("%w: down", blob.ErrUnreachable))
	empty := failingWith(blob.ErrDamaged)
	for _, places := range [][]chunk.Place{{down, empty}, {empty, down}} {
		_, err := chunk.NewStore(chunk.Unguarded{}, places[0], places[1]).Get(t.Context(), chunk.ID{})
		if !errors.Is(err, blob.ErrUnreachable) || errors.Is(err, blob.ErrDamaged) {
			t.Errorf("Get gave %v, want only ErrUnreachable", err)
		}
	}
}

func TestAChunkOfTheWrongSizeIsDamaged(t *testing.T) {
	_, ref := holding(t, []byte("content"), nil)
	for _, stored := range []string{"", "cut", "content and more"} {
		place := readOnly{get: func(chunk.ID) ([]byte, error) { return []byte(stored), nil }}
		if _, err := withFallback(place).Open(t.Context(), ref).ReadAt(make([]byte, 1), 0); !errors.Is(err, blob.ErrDamaged) {
			t.Errorf("with %q stored, ReadAt gave %v, want ErrDamaged", stored, err)
		}
	}
}

func TestANameThatIsNotSafeReachesNoPlace(t *testing.T) {
	store := testenv.Bus(t).Blobs()
	kept, err := blob.Write(t.Context(), store, "kept", []byte("content"))
	testenv.Must(t, err)
	for _, owner := range []string{"", "*", "..", "a/b"} {
		_, writeErr := blob.Write(t.Context(), store, owner, []byte("content"))
		_, listErr := store.List(t.Context(), owner)
		if writeErr == nil || listErr == nil || store.Delete(t.Context(), owner) == nil {
			t.Errorf("%q was taken for an owner", owner)
		}
	}
	_, err = blob.Read(t.Context(), store, kept)
	testenv.Must(t, err)
}
