package diff

import (
	"crypto/sha1"
	"fmt"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
)

func editedFiles(count int) []File {
	version := func(seed string) Version {
		return Version{Mode: 0o100644, ID: fmt.Sprintf("%x", sha1.Sum([]byte(seed)))}
	}
	files := make([]File, count)
	for i := range files {
		path := fmt.Sprintf("services/component%d/internal/file%d.go", i/50, i)
		files[i] = File{
			Path:   path,
			Before: version("before" + path),
			After:  version("after" + path),
			Patch:  Piece{Blob: 1, Offset: int64(i) * 400, Length: 400, CRC: uint32(i) * 2654435761, Chars: 900},
		}
	}
	return files
}

// BenchmarkSet measures the stored form alone, for a turn that changed three of the files in its total.
func BenchmarkSet(b *testing.B) {
	for _, count := range []int{3, 100_000} {
		files := editedFiles(count)
		write := func(blobs blob.Store) job.Chain {
			chain, err := NewWriter(b.Context(), blobs, "owner", &Set{}).Finish(&Set{Turn: files[:3], Total: files}, job.Chain{})
			testenv.Must(b, err)
			return chain
		}
		blobs := blobtest.NewMemory()
		chain := write(blobs)
		b.Run(fmt.Sprintf("write/%d", count), func(b *testing.B) {
			for b.Loop() {
				write(blobtest.NewMemory())
			}
			b.ReportMetric(float64(chain.Head.Size), "stored-bytes")
		})
		b.Run(fmt.Sprintf("read/%d", count), func(b *testing.B) {
			for b.Loop() {
				_, err := Load(b.Context(), blobs, chain.Head)
				testenv.Must(b, err)
			}
		})
	}
}
