package bus_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/bus"
)

func TestAnEmbeddedServerWhoseWriteFailedDeletesAndWritesAgain(t *testing.T) {
	disk := testenv.NewSmallDisk(t, 16)
	b, err := bus.Embed(disk.Dir)
	testenv.Must(t, err)
	defer b.Close()
	testenv.Must(t, b.Prepare(t.Context()))
	noise := make([]byte, 500_000)
	rand.Read(noise)
	write := func(owner string) *blob.Ref {
		writer := b.Blobs().Create(t.Context(), owner)
		_, err := writer.Write(noise)
		testenv.Must(t, err)
		blob, err := writer.Finish()
		testenv.Must(t, err)
		return blob
	}
	breakIt := func() {
		disk.Fill()
		testenv.Eventually(t, 30*time.Second, "the server has stopped writing", func() bool {
			return b.WriteUnchecked(t.Context(), noise) != nil && errors.Is(b.CheckWrites(t.Context()), bus.ErrDiskFull)
		})
	}
	kept := []*blob.Ref{write("kept")}
	unwanted := write("unwanted")

	breakIt()
	testenv.Must(t, b.Blobs().Delete(t.Context(), "unwanted"))
	if _, err := blob.Read(t.Context(), b.Blobs(), unwanted); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("reading what was deleted gives %v", err)
	}

	breakIt()
	disk.Free()
	testenv.Eventually(t, 30*time.Second, "the server writes again", func() bool { return b.CheckWrites(t.Context()) == nil })
	kept = append(kept, write("later"))
	for _, ref := range kept {
		if read, err := blob.Read(t.Context(), b.Blobs(), ref); err != nil || !bytes.Equal(read, noise) {
			t.Errorf("the blob %v is not whole: %v", ref, err)
		}
	}
}
