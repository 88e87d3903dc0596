package diff

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
)

// storeTurn adds a set to a chain. Its turn has these patches, and its total has them after those of the set before.
func storeTurn(t *testing.T, blobs blob.Store, chain job.Chain, patches ...string) job.Chain {
	t.Helper()
	previous, err := Load(t.Context(), blobs, chain.Head)
	testenv.Must(t, err)
	writer := NewWriter(t.Context(), blobs, "owner", previous)
	set := &Set{Originals: previous.Originals}
	for _, patch := range patches {
		set.Turn = append(set.Turn, File{Patch: addPiece(t, writer, patch)})
	}
	set.Total = slices.Concat(previous.Total, set.Turn)
	chain, err = writer.Finish(set, chain)
	testenv.Must(t, err)
	return chain
}

func addPiece(t *testing.T, writer *Writer, content string) Piece {
	t.Helper()
	piece, err := writer.Add([]byte(content))
	testenv.Must(t, err)
	return piece
}

// changesAt returns the changes of a job that added the chain's head.
func changesAt(chain job.Chain) *job.Changes {
	return &job.Changes{Files: []string{"some"}, Head: chain.Head}
}

func TestAPatchCanBeReadFromAnyCharacterAlsoInACopy(t *testing.T) {
	testenv.SeedRapid(t)
	patchText := rapid.StringOfN(rapid.RuneFrom([]rune("a\n한😀")), 1, 9, -1)
	rapid.Check(t, func(rt *rapid.T) {
		blobs := blobtest.NewMemory()
		var chain job.Chain
		var whole []rune
		for range 2 {
			patches := rapid.SliceOfN(patchText, 0, 2).Draw(rt, "patches")
			chain = storeTurn(t, blobs, chain, patches...)
			whole = append(whole, []rune(strings.Join(patches, ""))...)
		}
		copied, err := Copy(t.Context(), blobs, chain.Head, "fork")
		testenv.Must(t, err)
		testenv.Must(t, blobs.Delete(t.Context(), "owner"))

		offset := rapid.IntRange(0, len(whole)).Draw(rt, "offset")
		size := rapid.IntRange(1, 50).Draw(rt, "size")
		got, err := Read(t.Context(), blobs, changesAt(copied), SinceStart, offset, size)
		rest := string(whole[offset:])
		stopsTooSoon := got != rest && len(got) <= size
		if err != nil || !strings.HasPrefix(rest, got) || stopsTooSoon {
			rt.Fatalf("got %q, %v; want the start of %q", got, err, rest)
		}
	})
}

func TestATurnThatChangedNothingHasNoPatchOfItsOwn(t *testing.T) {
	blobs := blobtest.NewMemory()
	changes := &job.Changes{Head: storeTurn(t, blobs, job.Chain{}, "earlier").Head}
	for scope, want := range map[Scope]string{Turn: "", SinceStart: "earlier"} {
		if got, err := ReadAll(t.Context(), blobs, changes, scope); err != nil || got != want {
			t.Errorf("scope %d: got %q, %v; want %q", scope, got, err, want)
		}
	}
}

func TestAMissingPatchIsNoticed(t *testing.T) {
	blobs := blobtest.NewMemory()
	chain := storeTurn(t, blobs, job.Chain{}, "patch")
	testenv.Must(t, blobs.DeleteBefore(t.Context(), chain.Head))
	if _, err := ReadAll(t.Context(), blobs, changesAt(chain), Turn); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("got %v, want ErrDamaged", err)
	}
}
