package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// storeFiles adds a pack to a chain, with that many folders. Each has that many files, which all have one content.
func storeFiles(t testing.TB, blobs blob.Store, chain job.Chain, folders, files int, content string) job.Chain {
	pack := newPackWriter(t.Context(), blobs, "owner")
	stored, err := pack.addBytes([]byte(content))
	testenv.Must(t, err)
	var entries []entry
	for i := range folders {
		// Bytewise, "1-x" would sort between "1" and "1/0".
		folder := fmt.Sprint(i/2) + strings.Repeat("-x", i%2)
		entries = append(entries, entry{Path: folder, Mode: fs.ModeDir | 0o755})
		for j := range files {
			entries = append(entries, entry{Path: fmt.Sprintf("%s/%d", folder, j), Mode: 0o644, ModTime: int64(i*j) << 30, extent: stored})
		}
	}
	chain, err = pack.finish(chain, entries)
	testenv.Must(t, err)
	return chain
}

func TestReadersLoadOnlyThePagesThatTheyNeedAndShareThem(t *testing.T) {
	store := newCountingStore()
	base := storeFiles(t, store, job.Chain{}, 4, 3000, noise(0, maxInlineBytes))
	layers := Layers{Bases: []job.Mount{{Base: job.Base{Files: base}}}, Chain: storeFiles(t, store, job.Chain{}, 2, 600, "own")}
	blobs := Cached(store, 16<<20).(*cache)
	pagesLoaded := func() (pages int) {
		for _, key := range blobs.values.Keys() {
			if key.kind == kindPage {
				pages++
			}
		}
		return pages
	}

	file, err := Find(t.Context(), blobs, layers, "1/2999")
	if err != nil || file.Size() != maxInlineBytes || pagesLoaded() != 2 {
		t.Errorf("Find gave %v, %v after loading %d pages, want one of each pack", file, err, pagesLoaded())
	}
	var top []string
	testenv.Must(t, List(t.Context(), blobs, layers, ".", func(file *File) error {
		top = append(top, file.Path)
		return nil
	}))
	wantPaths(t, "the top", top, "0 0-x 1 1-x")
	if pagesLoaded() > 9 {
		t.Errorf("List has loaded %d of 27 pages", pagesLoaded())
	}

	sizes := map[int64]int{}
	testenv.Must(t, Walk(t.Context(), blobs, layers, func(file *File) error {
		sizes[file.Size()]++
		return nil
	}))
	if got := fmt.Sprint(sizes); got != "map[0:4 3:1200 262144:10800]" {
		t.Errorf("Walk has met these sizes: %s", got)
	}
	read := store.read.Load()
	storedPaths(t, blobs, layers)
	if store.read.Load() != read {
		t.Error("a second walk has read the store")
	}
}

func TestCallsAtOnceLoadAnIndexOnceAndOutliveOneThatFails(t *testing.T) {
	store := newCountingStore()
	layers := Layers{Chain: storeFiles(t, store, job.Chain{}, 1, 1, "content")}
	blobs := Cached(store, 1<<20)
	if _, err := load(t.Context(), blobs.(*cache), cacheKey{}, func() (int, int64, error) { return 1, 0, context.Canceled }); err == nil {
		t.Error("the failure was lost")
	}
	if got, err := load(t.Context(), blobs.(*cache), cacheKey{}, func() (int, int64, error) { return 2, 0, nil }); got != 2 {
		t.Errorf("after a failure, got %d, %v", got, err)
	}
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			if _, err := Find(t.Context(), blobs, layers, "0/0"); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	if got := store.read.Load(); got != layers.Chain.Stored {
		t.Errorf("%d bytes were read of %d", got, layers.Chain.Stored)
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // This empties the pools.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestSlowAReadersMemoryFollowsNeitherTheHistoryNorTheFile(t *testing.T) {
	const cacheBytes = 1 << 20
	store := newCountingStore()
	chain := storeFiles(t, store, job.Chain{}, 2, 10_000, strings.Repeat("large", 4<<20))
	inline := noise(0, maxInlineBytes/2)
	for range 60 {
		chain = storeFiles(t, store, chain, 1, pageEntries-1, inline)
	}

	before := liveHeap()
	file, err := Find(t.Context(), Cached(store, cacheBytes), Layers{Chain: chain}, "0/9999")
	testenv.Must(t, err)
	content := file.Open()
	defer content.Close()
	_, err = io.CopyN(io.Discard, content, file.Size()/2)
	testenv.Must(t, err)
	if used := liveHeap() - before; used > ReadBytes+cacheBytes {
		t.Errorf("reading a file takes %d KiB", used>>10)
	}

	before = liveHeap()
	err = Walk(t.Context(), Cached(store, cacheBytes), Layers{Chain: chain}, func(file *File) error {
		if file.Path != "0-x/9999" {
			return nil
		}
		if used := liveHeap() - before; used > WalkBytes-ReadBytes+cacheBytes {
			t.Errorf("a walk takes %d KiB with no file open", used>>10)
		}
		return io.EOF
	})
	if !errors.Is(err, io.EOF) {
		t.Errorf("Walk gave %v", err)
	}
}
