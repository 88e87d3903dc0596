// Package fulldisk_test tests the embedded NATS on a disk that really fills. That needs a mount namespace, and so Linux.
package fulldisk_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/bus"
)

// The bus keeps a twentieth of the disk free. With gapBytes free it still accepts a write, but content does not fit.
const (
	diskMB   = 6
	gapBytes = 400_000
)

var content = blobtest.Noise(500_000)

// failAWrite leaves the disk full, and the server unable to write, as when another program takes the last room during a write.
func failAWrite(t *testing.T, b *bus.Bus, disk testenv.SmallDisk) {
	gap := filepath.Join(disk.Dir, "gap")
	disk.Fill()
	testenv.Eventually(t, 30*time.Second, "the server has stopped writing", func() bool {
		disk.Free()
		testenv.Must(t, os.WriteFile(gap, make([]byte, gapBytes), 0o600))
		disk.Fill()
		testenv.Must(t, os.Remove(gap))

		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := blob.Write(ctx, b.Blobs(), "failed", content)
		disk.Fill()
		return err != nil && errors.Is(b.CheckWrites(t.Context()), bus.ErrDiskFull)
	})
}

func TestAnEmbeddedServerWhoseWriteFailedDeletesAndWritesAgain(t *testing.T) {
	disk := testenv.NewSmallDisk(t, diskMB)
	b, err := bus.Embed(disk.Dir)
	testenv.Must(t, err)
	defer b.Close()
	testenv.Must(t, b.Prepare(t.Context()))
	write := func(owner string) *blob.Ref {
		ref, err := blob.Write(t.Context(), b.Blobs(), owner, content)
		testenv.Must(t, err)
		return ref
	}
	earlier := write("earlier")
	unwanted := write("unwanted")

	failAWrite(t, b, disk)
	if _, err := blob.Write(t.Context(), b.Blobs(), "refused", content); !errors.Is(err, bus.ErrDiskFull) {
		t.Errorf("writing to the full disk gave %v, want ErrDiskFull", err)
	}
	testenv.Must(t, b.Blobs().Delete(t.Context(), "unwanted"))
	if _, err := blob.Read(t.Context(), b.Blobs(), unwanted); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("reading what was deleted gave %v, want ErrDamaged", err)
	}

	failAWrite(t, b, disk)
	disk.Free()
	testenv.Eventually(t, 30*time.Second, "the server writes again", func() bool { return b.CheckWrites(t.Context()) == nil })
	for _, ref := range []*blob.Ref{earlier, write("later")} {
		if read, err := blob.Read(t.Context(), b.Blobs(), ref); err != nil || !bytes.Equal(read, content) {
			t.Errorf("the blob %v is not whole: %v", ref, err)
		}
	}
}
