package snapshot

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
)

// writeIndex adds a pack with these entries and a little inline content to a chain.
func writeIndex(b *testing.B, blobs blob.Store, parent job.Chain, entries []entry) job.Chain {
	pack := newPackWriter(b.Context(), blobs, "owner", 0)
	pack.index.Entries = entries
	pack.contents.inline = inlineContents
	chain, err := pack.finish(parent)
	testenv.Must(b, err)
	return chain
}

var inlineContents = blobtest.Noise(1000)

func sourceFiles(count int) []entry {
	entries := make([]entry, count)
	for i := range entries {
		path := fmt.Sprintf("services/component%d/internal/file%d.go", i/50, i)
		sum := sha256.Sum256([]byte(path))
		entries[i] = entry{
			Path:    path,
			Mode:    0o644,
			ModTime: 1_700_000_000_000_000_000 + int64(i)*1_234_567,
			Size:    int64(1000 + i%9000),
			SHA256:  sum[:],
			Offset:  int64(i) * 1500,
			Length:  1500,
		}
	}
	return entries
}

// BenchmarkIndex measures the stored form alone, without the disk and the blob store.
func BenchmarkIndex(b *testing.B) {
	for _, files := range []int{3, 100_000} {
		entries := sourceFiles(files)
		blobs := blobtest.NewMemory()
		parent := writeIndex(b, blobs, job.Chain{}, nil)
		chain := writeIndex(b, blobs, parent, entries)
		b.Run(fmt.Sprintf("write/%d", files), func(b *testing.B) {
			for b.Loop() {
				writeIndex(b, blobtest.NewMemory(), parent, entries)
			}
			b.ReportMetric(float64(chain.Head.Size), "stored-bytes")
		})
		b.Run(fmt.Sprintf("read/%d", files), func(b *testing.B) {
			for b.Loop() {
				_, err := readPack(b.Context(), blobs, chain.Head)
				testenv.Must(b, err)
			}
		})
	}
}
