package diff

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/golden"
)

// These are the types that the first release encoded.
type (
	gobSet struct {
		Format   int
		Parent   *gobRef
		Changes  []gobChange
		TooLarge []string
	}
	gobRef struct {
		Owner  string
		Chunks []uint64
		Size   int64
		SHA256 string
	}
	gobChange struct {
		Path          string
		Before, After *Content
	}
)

func storeFrame(t *testing.T, blobs blob.Store, plain []byte) *blob.Ref {
	out := blobs.Create(t.Context(), "owner")
	testenv.Must(t, frame.CompressBytes(out, plain))
	ref, err := out.Finish()
	testenv.Must(t, err)
	return ref
}

// storeReleased adds a set of format 1 to a chain.
func storeReleased(t *testing.T, blobs blob.Store, chain job.Chain, changes ...gobChange) job.Chain {
	set := gobSet{Format: 1, Changes: changes}
	parent, err := json.Marshal(chain.Head)
	testenv.Must(t, err)
	testenv.Must(t, json.Unmarshal(parent, &set.Parent))
	var plain bytes.Buffer
	testenv.Must(t, gob.NewEncoder(&plain).Encode(set))
	return job.Chain{Head: storeFrame(t, blobs, plain.Bytes())}
}

// heapProbe is a writer that measures the live heap at its first write, and then after every few MiB.
type heapProbe struct {
	written, peak int64
	nextAt        int64
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func (p *heapProbe) Write(text []byte) (int, error) {
	if p.written >= p.nextAt {
		p.peak = max(p.peak, liveHeap())
		p.nextAt += 4 << 20
	}
	p.written += int64(len(text))
	return len(text), nil
}

// wantWithin writes a whole patch of at least that size, and checks that it takes no more than it has reserved, and that no more than most.
func wantWithin(t *testing.T, blobs blob.Store, chain job.Chain, size, most int64) {
	t.Helper()
	before := liveHeap()
	var reserved int64
	patch, err := Open(t.Context(), blobs, changesAt(chain), SinceStart, func(bytes int64) error {
		reserved += bytes
		return nil
	})
	testenv.Must(t, err)
	probe := &heapProbe{}
	testenv.Must(t, patch.Write(probe))
	if taken := probe.peak - before; probe.written < size || taken > reserved || reserved > most {
		t.Errorf("a patch of %d bytes reserved %d and took %d; want at least %d, in at most %d", probe.written, reserved, taken, size, most)
	}
}

func TestMemoryFollowsNeitherThePatchNorItsFiles(t *testing.T) {
	blobs := blobtest.NewMemory()
	writer := NewWriter(t.Context(), blobs, "owner", &Set{})
	files := editedFiles(40_000)
	for i := range files {
		files[i].Patch = Piece{}
		files[i].LeftOut = TooLarge
	}
	files = append(files, File{Patch: addPiece(t, writer, strings.Repeat("+a line\n", 2<<20))})
	chain, err := writer.Finish(&Set{Total: files}, job.Chain{})
	testenv.Must(t, err)
	wantWithin(t, blobs, chain, 18<<20, 8<<20)
}

func TestMemoryDoesNotFollowTheHistoryOfFormat1(t *testing.T) {
	blobs := testenv.Bus(t).Blobs() // the first release can refer only to blobs in NATS
	var chain job.Chain
	for turn := range 6 {
		added := &Content{Mode: 0o100644, Content: bytes.Repeat([]byte(strings.Repeat("x", 1023)+"\n"), 4<<10)}
		chain = storeReleased(t, blobs, chain, gobChange{Path: fmt.Sprint("file", turn), After: added})
	}
	wantWithin(t, blobs, chain, 24<<20, 12<<20)
}

func TestARefusalOfMemoryIsPassedOnAsItIs(t *testing.T) {
	blobs, chains := golden.Load(t, "testdata/format1")
	refusal := errors.New("busy")
	for granted := range 3 {
		_, err := Open(t.Context(), blobs, changesAt(chains[1]), SinceStart, func(int64) error {
			granted--
			if granted < 0 {
				return refusal
			}
			return nil
		})
		if !errors.Is(err, refusal) || errors.Is(err, blob.ErrDamaged) {
			t.Errorf("got %v", err)
		}
	}
}
