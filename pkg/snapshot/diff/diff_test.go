package diff_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/packing"
)

// store makes a set whose total is the earlier set's and these patches.
func store(t *testing.T, blobs blob.Store, owner string, chain job.Chain, patches []string) job.Chain {
	previous, err := diff.Load(t.Context(), blobs, chain.Head)
	testenv.Must(t, err)
	writer := diff.NewWriter(t.Context(), blobs, owner, previous)
	set := &diff.Set{}
	for _, patch := range patches {
		piece, err := writer.Add([]byte(patch))
		testenv.Must(t, err)
		set.Turn = append(set.Turn, diff.File{Patch: piece})
	}
	set.Total = slices.Concat(previous.Total, set.Turn)
	chain, err = writer.Finish(set, chain)
	testenv.Must(t, err)
	return chain
}

func changesAt(chain job.Chain) *job.Changes {
	return &job.Changes{Files: []string{"some"}, Head: chain.Head}
}

func TestAPatchCanBeReadFromAnyCharacterAlsoInACopy(t *testing.T) {
	testenv.SeedRapid(t)
	b := testenv.Bus(t).Blobs()
	rapid.Check(t, func(rt *rapid.T) {
		owner := job.NewToken()
		var chain job.Chain
		var whole []rune
		for range 3 {
			patches := rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("a\n한😀")), 1, 9, -1), 0, 3).Draw(rt, "patches")
			chain = store(t, b, owner, chain, patches)
			whole = append(whole, []rune(strings.Join(patches, ""))...)
		}
		copied, err := diff.Copy(t.Context(), b, chain.Head, job.NewToken())
		testenv.Must(t, errors.Join(err, b.Delete(t.Context(), owner)))

		offset := rapid.IntRange(0, len(whole)).Draw(rt, "offset")
		size := rapid.IntRange(1, 50).Draw(rt, "size")
		got, err := diff.Read(t.Context(), b, changesAt(copied), diff.SinceStart, offset, size)
		rest := string(whole[offset:])
		if err != nil || !strings.HasPrefix(rest, got) || got != rest && len(got) <= size {
			rt.Fatalf("got %q (%v) of %q", got, err, rest)
		}
	})
}

func TestAMissingPatchIsNoticed(t *testing.T) {
	b := testenv.Bus(t).Blobs()
	chain := store(t, b, "owner", job.Chain{}, []string{"patch"})
	testenv.Must(t, b.DeleteBefore(t.Context(), chain.Head))
	if _, err := diff.ReadAll(t.Context(), b, changesAt(chain), diff.Turn); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

// These three types are format 1, as it was released.
type (
	firstSet struct {
		Format   int
		Parent   *blob.Ref
		Changes  []firstChange
		TooLarge []string
	}
	firstChange struct {
		Path          string
		Before, After *firstVersion
	}
	firstVersion struct {
		Mode    uint32
		Content []byte
	}
)

func TestSetsOfFormat1AreStillRead(t *testing.T) {
	b := testenv.Bus(t).Blobs()
	file := func(content string) *firstVersion { return &firstVersion{Mode: 0o100644, Content: []byte(content)} }
	var chain job.Chain
	for _, set := range []firstSet{
		{Changes: []firstChange{{"a", file("1\n"), file("2\n")}, {"gone", nil, file("1\n")}}, TooLarge: []string{"big"}},
		{Changes: []firstChange{{"a", file("2\n"), file("3\n")}, {"binary", nil, file("\x00")}, {"gone", file("1\n"), nil}}},
	} {
		set.Format = 1
		set.Parent = chain.Head
		blob := b.Create(t.Context(), "owner")
		err := packing.Encode(blob, set)
		testenv.Must(t, err)
		chain.Head, err = blob.Finish()
		testenv.Must(t, err)
	}
	copied, err := diff.Copy(t.Context(), b, chain.Head, "other")
	testenv.Must(t, err)

	for _, c := range []struct {
		chain       job.Chain
		scope       diff.Scope
		from, lacks string
	}{{chain, diff.Turn, "2", "big"}, {chain, diff.SinceStart, "1", "gone"}, {copied, diff.SinceStart, "1", "gone"}} {
		patch, err := diff.ReadAll(t.Context(), b, changesAt(c.chain), c.scope)
		testenv.Must(t, err)
		dir := testenv.Dir(t)
		testenv.Commit(t, dir, map[string]string{"a": c.from + "\n", "gone": "1\n", "patch": patch})
		testenv.Git(t, dir, "apply", "--index", "patch")
		if got := testenv.Git(t, dir, "show", ":a", ":binary"); got != "3\n\x00" || strings.Contains(patch, c.lacks) {
			t.Errorf("this patch gave %q:\n%s", got, patch)
		}
	}
	set, err := diff.Load(t.Context(), b, chain.Head)
	testenv.Must(t, err)
	originals, err := set.OriginalContents(t.Context(), b)
	if err != nil || len(originals) != 2 || string(originals["a"].Content) != "1\n" || originals["binary"] != nil {
		t.Errorf("the originals are %v (%v)", originals, err)
	}
}
