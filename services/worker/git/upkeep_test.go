package git

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

// makePruningDue has the next use of each entry prune it.
func (f *gitServer) makePruningDue() {
	f.settle()
	for _, dir := range f.remotes.Cache.Entries() {
		testenv.Must(f.t, os.Remove(dir+"/"+prunedFile))
	}
}

func TestSlowPacksDoNotPileUpAndOldLinksStayValid(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "0", "large", noise(50_000))
	first := f.checkOut("")
	large, err := first.place.packs().Names()
	testenv.Must(t, err)
	moving := f.checkOut("")
	for i := range 10 {
		f.git("commit", "-q", "--allow-empty", "-m", strconv.Itoa(i))
		moving, _, err = f.move(moving, "")
		testenv.Must(t, err)
		f.settle()
	}
	names, err := moving.place.packs().Names()
	testenv.Must(t, err)
	if len(names) > 4 || !slices.Contains(names, large[0]) {
		t.Errorf("the history has the packs %q, want a few, with %s", names, large[0])
	}
	testenv.Git(t, first.place.Work, "fsck")
	testenv.Git(t, moving.place.Work, "fsck")
}

func TestWhatNoRefReachesLeavesTheCache(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name         string
		create, drop []string
	}{
		{"forced push", []string{"commit", "-q", "--allow-empty", "-m", "lost"}, []string{"reset", "-q", "--hard", "HEAD~"}},
		{"deleted tag", []string{"tag", "-a", "-m", "lost", "lost"}, []string{"tag", "-d", "lost"}},
	} {
		f := newGitServer(t)
		f.commit("a", "1")
		f.git(c.create...)
		lost := f.git("rev-list", "--objects", "--no-object-names", "--no-walk", "--filter=tree:0", "--all")
		lost = lost[len(lost)-40:]
		before := f.checkOut("")
		f.git(c.drop...)
		f.makePruningDue()
		f.checkOut("")
		f.settle()
		after := f.checkOut("")
		wantSame(t, c.name+": whether a new checkout has it", hasObject(t, after.place.Work, lost), false)
		wantSame(t, c.name+": whether the old one has", hasObject(t, before.place.Work, lost), true)
		testenv.Git(t, after.place.Work, "fsck")
	}
}

func TestSlowARefThatMovesForwardsCausesNoRewrite(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "1")
	f.checkOut("")
	f.commit("a", "2")
	f.makePruningDue()
	before, _ := f.checkOut("").place.packs().Names()
	f.settle()
	after, _ := f.checkOut("").place.packs().Names()
	wantSame(t, "the packs", after, before)
}

func TestAPruningKeepsWhatAFetchBesideItReliedOn(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	first := f.commit("a", "1")
	second := f.commit("a", "2")
	f.checkOut("")
	f.git("reset", "-q", "--hard", first)
	head := f.checkOut("").Head
	testenv.Must(t, f.remotes.withMirrorAt(t.Context(), head, func(m *mirror) error {
		f.git("reset", "-q", "--hard", second)
		f.checkOut("") // It fetches nothing, since the commit is still there.
		return m.rewrite(t.Context())
	}))
	testenv.Git(t, f.checkOut("").place.Work, "fsck")
}
