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

func readAll(t *testing.T, blobs blob.Store, changes *job.Changes, scope Scope) (string, error) {
	var text strings.Builder
	patch, err := Open(t.Context(), blobs, changes, scope, unlimited)
	if err == nil {
		err = patch.Write(&text)
	}
	return text.String(), err
}

// testPage drops its first characters, and is full once it has more than size bytes.
type testPage struct {
	written       []byte
	skip, skipped int
	size          int
}

func (p *testPage) Write(text []byte) (int, error) {
	p.written = append(p.written, text...)
	return len(text), nil
}

func (p *testPage) Skip(chars int) bool {
	if len(p.written) > 0 || p.skipped+chars > p.skip {
		return false
	}
	p.skipped += chars
	return true
}

func (p *testPage) text() string {
	text := string(p.written)
	return text[len(job.CutChars(text, p.skip-p.skipped)):]
}

func (p *testPage) IsFull() bool { return len(p.text()) > p.size }

func readPage(t *testing.T, blobs blob.Store, changes *job.Changes, offset, size int) (string, error) {
	page := &testPage{skip: offset, size: size}
	patch, err := Open(t.Context(), blobs, changes, SinceStart, unlimited)
	if err == nil {
		err = patch.Write(page)
	}
	return page.text(), err
}

func TestAPatchCanBeReadFromAnyCharacter(t *testing.T) {
	testenv.SeedRapid(t)
	patchText := rapid.StringOfN(rapid.RuneFrom([]rune("a\n한😀")), 1, 9, -1)
	rapid.Check(t, func(rt *rapid.T) {
		blobs := blobtest.NewMemory()
		var chain job.Chain
		var whole []rune
		for range 2 * openBlobs {
			patches := rapid.SliceOfN(patchText, 0, 2).Draw(rt, "patches")
			chain = storeTurn(t, blobs, chain, patches...)
			whole = append(whole, []rune(strings.Join(patches, ""))...)
		}

		offset := rapid.IntRange(0, len(whole)).Draw(rt, "offset")
		size := rapid.IntRange(1, 50).Draw(rt, "size")
		got, err := readPage(t, blobs, changesAt(chain), offset, size)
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
		if got, err := readAll(t, blobs, changes, scope); err != nil || got != want {
			t.Errorf("scope %d: got %q, %v; want %q", scope, got, err, want)
		}
	}
}

func TestAMissingPatchIsNoticed(t *testing.T) {
	blobs := blobtest.NewMemory()
	first, err := Load(t.Context(), blobs, storeTurn(t, blobs, job.Chain{}, "patch").Head)
	testenv.Must(t, err)
	chain, err := NewWriter(t.Context(), blobs, "fork", first).Finish(&Set{Total: first.Total}, job.Chain{})
	testenv.Must(t, err)
	testenv.Must(t, blobs.Delete(t.Context(), "owner"))
	if _, err := readAll(t, blobs, changesAt(chain), SinceStart); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("got %v, want ErrDamaged", err)
	}
}
