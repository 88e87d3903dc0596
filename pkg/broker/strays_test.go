package broker_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAfterARestoreOnlyTheBlobsThatNoRecordKnowsAreDeleted(t *testing.T) {
	f := setUp(t)
	long := f.submit("known", strings.Repeat("a long prompt ", 1000))
	base, err := f.mustClaim(long, warm).NewBaseOwner(t.Context())
	testenv.Must(t, err)
	queued := f.submit("known", "It stores its answer after the snapshot.")
	known := []string{long.UID, base, broker.WorkspaceOwner(long.ConversationUID), broker.ChangesOwner(long.ConversationUID)}
	strays := []string{queued.UID, job.NewToken(), broker.TranscriptOwner(job.NewToken()), "base-" + job.NewToken()}
	for _, owner := range slices.Concat(known, strays) {
		_, err := blob.Write(t.Context(), f.backend.Blobs, owner, []byte("content"))
		testenv.Must(t, err)
	}

	testenv.Must(t, f.TrashStrays(t.Context(), slices.Concat(known, strays)))
	testenv.Must(t, f.Sweep(t.Context()))
	left, err := f.backend.Blobs.Owners(t.Context())
	testenv.Must(t, err)
	slices.Sort(known)
	if differs := cmp.Diff(known, left); differs != "" {
		t.Errorf("the owners differ (-want +got):\n%s", differs)
	}
}
