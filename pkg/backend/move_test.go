package backend_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
)

func (d *deployment) move(process *backend.Backend) backend.Moved {
	d.t.Helper()
	moved, err := process.Move(d.t.Context())
	testenv.Must(d.t, err)
	return moved
}

func TestBlobsKeepTheirReferencesThroughEveryKindOfMove(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.write(d.start("", ""), chunk.Size)

	steps := []struct{ home, fallback string }{{"first", ""}, {"second", "first"}, {"", "second"}, {"first", ""}, {"", "first"}}
	for _, step := range steps {
		moving := d.start(step.home, step.fallback)
		d.write(moving, chunk.Size)
		d.wantAllReadable(moving)
		if moved := d.move(moving); moved.Bytes != int64(len(d.written)-1)*(chunk.Size+1) {
			t.Errorf("%+v moved %d bytes, want all but the last blob", step, moved.Bytes)
		}
		for _, place := range moving.Blobs.Places()[1:] {
			d.wantEmpty(place)
		}
		d.wantAllReadable(d.start(step.home, ""))
	}

	last := d.start("", "")
	testenv.Must(t, last.Blobs.Delete(t.Context(), "owner"))
	d.wantEmpty(last.Blobs.Home())
}

func TestAListingKeepsAMovedBlobByItsOldReference(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	inNATS := d.start("", "")
	fromNATS := d.write(inNATS, 1)
	delete(d.written, d.write(inNATS, 1))
	inBucket := d.start("bucket", "")
	fromBucket := d.write(inBucket, 1)
	delete(d.written, d.write(inBucket, 1))
	d.move(inBucket)
	back := d.start("", "bucket")
	d.move(back)

	listing, err := back.Blobs.List(t.Context(), "owner")
	testenv.Must(t, err)
	testenv.Must(t, listing.DeleteExcept(t.Context(), []*blob.Ref{fromNATS, fromBucket}))
	d.wantAllReadable(back)
	if chunks, err := back.Blobs.Chunks(t.Context()); err != nil || len(chunks) != 2 {
		t.Errorf("the chunks are %v (%v), want the two that were kept", chunks, err)
	}
}

func TestAMoveThatFailsHalfWayLosesNothingAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	inNATS := d.start("", "")
	for range 70 {
		d.write(inNATS, 1)
	}
	moving := d.start("bucket", "")
	obstacle := filepath.Join(d.dir, "bucket", "agentshim-chunks", "owner", "68")
	testenv.Write(t, filepath.Join(obstacle, "file"), "")

	if moved, err := moving.Move(t.Context()); err == nil || moved.Bytes == 0 {
		t.Fatalf("Move gave %+v, %v; want a failure after some chunks", moved, err)
	}
	d.wantAllReadable(moving)
	testenv.Must(t, os.RemoveAll(obstacle))
	d.move(moving)
	d.wantEmpty(moving.Bus.Chunks())
	d.wantAllReadable(moving)
}

func TestAProcessThatSleptThroughAMoveRegistersItsBucketAgain(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	asleep := d.start("bucket", "")
	d.move(d.start("", "bucket"))
	d.write(asleep, 1)
	d.wantRefused("", "", "which this process was not given")
}

func TestNothingIsDeletedUnderTheLease(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	process := d.start("", "")
	d.write(process, 1)
	listing, err := process.Blobs.List(t.Context(), "owner")
	testenv.Must(t, err)

	testenv.Must(t, d.shared.WithLease(t.Context(), "a backup", func(ctx context.Context, _ *backend.Lease) error {
		for _, err := range []error{process.Blobs.Delete(ctx, "owner"), listing.DeleteExcept(ctx, nil)} {
			if !errors.Is(err, blob.ErrDeletionPaused) {
				t.Errorf("a deletion gave %v, want %v", err, blob.ErrDeletionPaused)
			}
		}
		return nil
	}))
	d.wantAllReadable(process)
	testenv.Must(t, process.Blobs.Delete(t.Context(), "owner"))
}
