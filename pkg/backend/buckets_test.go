package backend_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/blob/bucket"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/config"
)

// deployment is a store and a NATS, with folders for buckets, and the blobs that a test has written there.
type deployment struct {
	t       *testing.T
	shared  backend.Parts
	dir     string
	written map[*blob.Ref][]byte
}

func newDeployment(t *testing.T) *deployment {
	shared := backend.Parts{Store: newStore(t), Bus: testenv.Bus(t)}
	return &deployment{t: t, shared: shared, dir: t.TempDir(), written: map[*blob.Ref][]byte{}}
}

// parts returns what a process has whose two settings name those folders. An empty name is no bucket.
func (d *deployment) parts(home, fallback string) backend.Parts {
	parts := d.shared
	parts.Bucket = d.bucket(home)
	parts.Fallback = d.bucket(fallback)
	return parts
}

func (d *deployment) bucket(name string) *bucket.Bucket {
	if name == "" {
		return nil
	}
	opened, err := bucket.Open(config.Bucket{Folder: filepath.Join(d.dir, name)})
	testenv.Must(d.t, err)
	return opened
}

func (d *deployment) start(home, fallback string) *backend.Backend {
	d.t.Helper()
	started, err := d.parts(home, fallback).Open(d.t.Context(), "")
	testenv.Must(d.t, err)
	return started
}

// wantRefused returns the value of SHIM_ACCEPT_STORE_ID that the refusal gives.
func (d *deployment) wantRefused(home, fallback, cause string) string {
	d.t.Helper()
	_, err := d.parts(home, fallback).Open(d.t.Context(), "")
	if !errors.Is(err, backend.ErrWrongBucket) {
		d.t.Fatalf("Open gave %v, want %v", err, backend.ErrWrongBucket)
	}
	match := regexp.MustCompile(cause + `.*SHIM_ACCEPT_STORE_ID=(\w+)`).FindStringSubmatch(err.Error())
	if match == nil {
		d.t.Fatalf("Open gave %v, want %q and a way to go on", err, cause)
	}
	return match[1]
}

func (d *deployment) write(process *backend.Backend, size int) *blob.Ref {
	d.t.Helper()
	content := append(blobtest.Noise(size), byte(len(d.written)))
	ref, err := blob.Write(d.t.Context(), process.Blobs, "owner", content)
	testenv.Must(d.t, err)
	d.written[ref] = content
	return ref
}

func (d *deployment) wantAllReadable(process *backend.Backend) {
	d.t.Helper()
	for ref, want := range d.written {
		if got, err := blob.Read(d.t.Context(), process.Blobs, ref); err != nil || !bytes.Equal(got, want) {
			d.t.Fatalf("Read(%v) gave %d bytes, %v", ref, len(got), err)
		}
	}
}

func (d *deployment) wantEmpty(place chunk.Place) {
	d.t.Helper()
	if entries, err := place.List(d.t.Context(), chunk.AllOwners); err != nil || len(entries) > 0 {
		d.t.Fatalf("%s has %v (%v), want nothing", place, entries, err)
	}
}

func TestAProcessWithoutTheDeploymentsBucketIsRefused(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.write(d.start("right", ""), 1)

	d.wantRefused("", "", "right, which this process was not given")
	lostID := d.wantRefused("wrong", "", "right, which this process was not given")
	if _, err := os.Stat(filepath.Join(d.dir, "wrong")); err == nil {
		t.Error("the refused bucket was written to")
	}
	_, err := d.parts("", "").Open(t.Context(), lostID)
	testenv.Must(t, err)
	testenv.Must(t, d.start("", "").Check(t.Context()))
}

func TestAnotherDeploymentsBucketIsRefused(t *testing.T) {
	t.Parallel()
	owner := newDeployment(t)
	running := owner.start("bucket", "")
	stranger := newDeployment(t)
	stranger.dir = owner.dir

	stranger.wantRefused("bucket", "", "another deployment's")
	stranger.wantRefused("", "bucket", "another deployment's")
	testenv.Must(t, running.Check(t.Context()))
}

func TestABucketIsKnownAtAnotherAddress(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.write(d.start("before", ""), 1)
	testenv.Must(t, os.Rename(filepath.Join(d.dir, "before"), filepath.Join(d.dir, "after")))
	d.wantAllReadable(d.start("after", ""))
}

func TestAnUnmountedBucketLosesNoConversation(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	running := d.start("bucket", "")
	ref := d.write(running, 1)
	testenv.Must(t, os.Rename(filepath.Join(d.dir, "bucket"), filepath.Join(d.dir, "elsewhere")))

	wantBlind(t, running, ref)
	lostID := d.wantRefused("bucket", "", "was wiped")
	accepted, err := d.parts("bucket", "").Open(t.Context(), lostID)
	testenv.Must(t, err)
	if _, err := blob.Read(t.Context(), accepted.Blobs, ref); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("once the loss is accepted, Read gave %v, want ErrDamaged", err)
	}
}

func TestAProcessThatMissedTheMoveGivesNothingUpForLost(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	outdated := d.start("", "")
	wantBlind(t, outdated, d.write(d.start("bucket", ""), 1))
}

// wantBlind checks a process that cannot see the place in which a blob lies.
func wantBlind(t *testing.T, process *backend.Backend, ref *blob.Ref) {
	t.Helper()
	if _, err := blob.Read(t.Context(), process.Blobs, ref); !errors.Is(err, blob.ErrUnreachable) || errors.Is(err, blob.ErrDamaged) {
		t.Errorf("Read gave %v, want only ErrUnreachable", err)
	}
	if err := process.Blobs.Delete(t.Context(), "owner"); !errors.Is(err, backend.ErrWrongBucket) {
		t.Errorf("Delete gave %v, want a failure, so that it is tried again", err)
	}
	if err := process.Check(t.Context()); !errors.Is(err, backend.ErrWrongBucket) {
		t.Errorf("Check gave %v, want %v", err, backend.ErrWrongBucket)
	}
}

func TestAVisitorWithANewBucketShutsNoProcessOut(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	running := d.start("", "")
	_, err := d.parts("bucket", "").Visit(t.Context(), "")
	testenv.Must(t, err)
	testenv.Must(t, d.parts("bucket", "").CheckBuckets(t.Context(), ""))
	testenv.Must(t, running.Check(t.Context()))
}

func TestANewNATSReusesNoNameOfAChunkThatWasMoved(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.write(d.start("", ""), 1)
	moved := d.start("bucket", "")
	d.move(moved)

	d.shared.Bus = testenv.Bus(t)
	accepted, err := d.parts("", "bucket").Open(t.Context(), moved.ID)
	testenv.Must(t, err)
	d.write(accepted, 1)
	d.wantAllReadable(accepted)
}
