package backup

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
)

func archiveOf(t testing.TB, frames ...frame) []byte {
	var archive bytes.Buffer
	w, err := newFrameWriter(&archive)
	testenv.Must(t, err)
	for _, f := range frames {
		testenv.Must(t, w.write(f))
	}
	testenv.Must(t, w.finish())
	return archive.Bytes()
}

// goldenFrames are those of testdata/format1.backup.
var goldenFrames = []frame{
	{kind: kindOrigin, value: []byte(`{"takenAt":"2027-01-02T03:04:05Z","version":"v1"}`)},
	{kind: kindRecord, name: "context/one", value: []byte(`{"format":1}`)},
	{kind: kindCounter, name: "count", value: []byte("-3")},
	{kind: kindChunk, name: "owner/7", value: []byte("content")},
}

func golden(t testing.TB) []byte {
	archive, err := os.ReadFile("testdata/format1.backup")
	testenv.Must(t, err)
	return archive
}

func framesOf(archive []byte) (frames []frame, err error) {
	err = readFrames(bytes.NewReader(archive), func(f frame) error {
		frames = append(frames, f)
		return nil
	})
	return frames, err
}

func TestTheFirstFormatIsStillRead(t *testing.T) {
	frames, err := framesOf(golden(t))
	testenv.Must(t, err)
	if diff := cmp.Diff(goldenFrames, frames, cmp.AllowUnexported(frame{})); diff != "" {
		t.Errorf("the frames differ (-want +got):\n%s", diff)
	}
}

func TestABackupThatIsCutAnywhereOrGoesOnIsRefused(t *testing.T) {
	whole := golden(t)
	for size := range whole {
		if _, err := Verify(bytes.NewReader(whole[:size])); !errors.Is(err, ErrDamaged) {
			t.Errorf("%d of %d bytes gave %v", size, len(whole), err)
		}
	}
	if _, err := Verify(bytes.NewReader(slices.Concat(whole, whole))); !errors.Is(err, ErrDamaged) {
		t.Errorf("two backups in one file gave %v", err)
	}
}

// A few bits of zstd's own headers mean nothing, so a flip there passes and does no harm.
func TestAFlippedBitNeverChangesWhatIsRestored(t *testing.T) {
	whole := golden(t)
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1 << (i % 8)
		if frames, err := framesOf(flipped); err == nil && !cmp.Equal(goldenFrames, frames, cmp.AllowUnexported(frame{})) {
			t.Errorf("a flipped bit in byte %d gave %q", i, frames)
		}
	}
}

func TestWhatCannotBeRestoredIsNamed(t *testing.T) {
	for _, test := range []struct {
		archive []byte
		want    string
	}{
		{[]byte("\x1f\x8b\x08 gzipped"), "not a file that `agentshim backup` has written"},
		{[]byte(magic + "\x02"), "a newer agentshim"},
		{archiveOf(t, frame{kind: 'z'}), "a newer agentshim"},
		{archiveOf(t, frame{kind: kindRecord, name: "job/1", value: []byte(`{"format":99}`)}), "a newer agentshim"},
		{archiveOf(t, frame{kind: kindChunk, name: "../outside"}), `"../outside"`},
		{archiveOf(t, frame{kind: kindRecord, name: "store-id"}), `"store-id"`},
		{archiveOf(t, frame{kind: kindCounter, name: "count", value: []byte("many")}), `"count"`},
	} {
		if _, err := Verify(bytes.NewReader(test.archive)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("Verify gave %v, want %s", err, test.want)
		}
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(golden(f))
	f.Fuzz(func(t *testing.T, archive []byte) {
		summary, err := Verify(bytes.NewReader(archive))
		if err == nil && (summary.Conversations != 1 || summary.BlobBytes != 7) {
			t.Errorf("a changed backup passed, as %v", summary)
		}
	})
}
