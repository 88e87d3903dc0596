package standalone

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// makeRemote has three commits and two tags on main, and a branch that left it after the first.
const makeRemote = `
git init -q -b main .
for n in 1 2 3; do echo $n >version; echo $n >file$n; git add -A; git commit -qm main$n; done
git tag -a -m old old main~2; git tag -a -m new new main
git checkout -q -b topic main~2
for n in 1 2; do echo topic$n >topic$n; git add -A; git commit -qm topic$n; done
git checkout -q main`

// agentsWork is what an agent may do in a repository. Each of these makes it depend on the shared history in another way.
var agentsWork = map[string]string{
	"nothing":               `:`,
	"a commit":              `date +%N >>own; git add -A; git commit -qm own`,
	"a merge":               `git merge -q --no-edit origin/topic`,
	"a cherry-pick":         `git cherry-pick origin/topic`,
	"an old file, staged":   `git checkout -q old -- version`,
	"a revert":              `git revert --no-edit new`,
	"another branch":        `git checkout -q topic; date +%N >>own; git add -A; git commit -qm on-topic`,
	"a detached HEAD":       `git checkout -q old`,
	"two stashes":           `git checkout -q old -- version; git stash -q; echo 9 >version; git stash -q`,
	"a tagged commit":       `git tag -a -m mine mine $(git commit-tree -m tagged -p origin/topic origin/topic^{tree})`,
	"an unfinished merge":   `git merge -q --no-commit origin/topic`,
	"packed refs":           `git branch -f kept origin/topic; git gc -q`,
	"deleted remote refs":   `git branch -f kept origin/topic; git remote remove origin`,
	"a merge after a fetch": `git -C "$REMOTE" commit -q --allow-empty -m later; git fetch -q; git merge -q --no-edit origin/main`,
}

// describeRepository prints what must survive. It reads every file of each commit that is in use.
const describeRepository = `
git status --porcelain; git diff --cached; git stash list -p
for tip in HEAD $(git for-each-ref --format='%(refname)' refs/heads refs/tags/mine) $(cat .git/MERGE_HEAD 2>/dev/null); do
	git rev-parse $tip; git ls-tree -r --long $tip
done`

// sharedClone is a conversation's directory, with a clone whose objects lie in its history.
type sharedClone struct {
	t      *testing.T
	remote string
	dir    string
	base   string
}

func newSharedClone(t *testing.T) *sharedClone {
	c := &sharedClone{t: t, remote: t.TempDir(), dir: t.TempDir()}
	c.mustRun(c.remote, makeRemote)
	c.base = c.mustRun(c.remote, "git rev-parse main")
	c.mustRun(c.dir, `
		git clone -q --no-local "$REMOTE" work
		mkdir -p history/.git/objects; mv work/.git/objects/pack history/.git/objects/; mkdir work/.git/objects/pack
		echo "$PWD/history/.git/objects" >work/.git/objects/info/alternates
		printf -- '--shallow %s\n' $(git -C work rev-parse HEAD) >revisions; git -C work rev-parse HEAD >>revisions
		mkdir base; git -C work pack-objects -q --revs "$PWD/base/pack" <revisions`)
	return c
}

func (c *sharedClone) work() string { return filepath.Join(c.dir, "work") }

func (c *sharedClone) run(dir, script string) (string, error) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "REMOTE=" + c.remote, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (c *sharedClone) mustRun(dir, script string) string {
	c.t.Helper()
	out, err := c.run(dir, script)
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

func (c *sharedClone) standalone() *Keeper {
	settings := &config.Settings{Env: map[string]string{"PATH": os.Getenv("PATH")}}
	where := shadow.Location{Dir: c.work(), Within: c.work(), State: filepath.Join(c.dir, "shadow"), Private: true}
	view, err := shadow.New(settings, where)
	testenv.Must(c.t, err)
	return NewKeeper(view, filepath.Join(c.dir, "history"))
}

func (c *sharedClone) mounts() []job.Mount { return []job.Mount{{Base: job.Base{Commit: c.base}}} }

// move restores the clone in another directory, with the base's pack and whatever the script leaves of the remote.
func (c *sharedClone) move(changeRemote string, storedPaths ...string) (notes []string) {
	c.t.Helper()
	moved := filepath.Join(c.t.TempDir(), "moved")
	testenv.Must(c.t, os.Rename(c.dir, moved))
	c.dir = moved
	c.mustRun(c.remote, changeRemote)
	c.mustRun(c.dir, `
		rm -f history/.git/objects/pack/*; cp base/* history/.git/objects/pack/
		git -C "$REMOTE" pack-objects -q --revs --all --stdout </dev/null >history/.git/objects/pack/pack-remote.pack
		git index-pack history/.git/objects/pack/pack-remote.pack`)
	notes, err := c.standalone().Mend(c.t.Context(), c.mounts(), storedPaths, func() {})
	testenv.Must(c.t, err)
	return notes
}

const (
	keepRemote   = `:`
	deleteRemote = `rm -rf .git; git init -q -b main .; git commit -q --allow-empty -m unrelated`
	deleteTopic  = `git branch -qD topic`
	forcePush    = `git tag -d new; git reset -q --hard main~2; git commit -q --allow-empty -m rewritten`
)

// checkSurvives saves the clone and restores it after a change of the remote.
func (c *sharedClone) checkSurvives(changeRemote string) (notes []string) {
	c.t.Helper()
	before := c.mustRun(c.work(), describeRepository)
	testenv.Must(c.t, c.standalone().Keep(c.t.Context(), c.mounts()))
	notes = c.move(changeRemote)
	if difference := cmp.Diff(before, c.mustRun(c.work(), describeRepository)); difference != "" {
		c.t.Errorf("the repository has changed: %s", difference)
	}
	c.mustRun(c.work(), `git fsck --no-reflogs --no-dangling; git log --all -p >/dev/null; git gc -q`)
	return notes
}

func TestOwnCommitsSurviveTheRemote(t *testing.T) {
	for name, script := range agentsWork {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newSharedClone(t)
			c.mustRun(c.work(), script)
			if notes := c.checkSurvives(deleteRemote); len(notes) != 1 || !strings.Contains(notes[0], "shallow") {
				t.Errorf("the notes are %q", notes)
			}
		})
	}
}

func TestHistoryIsKeptWhileTheRemoteHasIt(t *testing.T) {
	c := newSharedClone(t)
	c.mustRun(c.work(), agentsWork["a cherry-pick"])
	notes := c.checkSurvives(deleteTopic)
	got := c.mustRun(c.work(), `git log --format=%s; git branch -r --format='%(refname:lstrip=2)'; git tag`)
	if want := "topic2\nmain3\nmain2\nmain1\norigin/HEAD\norigin/main\nnew\nold"; got != want || len(notes) > 0 {
		t.Errorf("got %q with the notes %q, want %q", got, notes, want)
	}
}

func TestWorkOnTheBaseBorrowsNothing(t *testing.T) {
	c := newSharedClone(t)
	c.mustRun(c.work(), `git tag -d new; date +%N >>own; git add -A; git commit -qm own`)
	testenv.Must(t, c.standalone().Keep(t.Context(), c.mounts()))
	if got := c.mustRun(c.work(), `ls .git/standalone`); got != "packed-refs\nshallow" {
		t.Errorf("the folder holds %q", got)
	}
}

func TestKeepFollowsEachChangeOfTheRefs(t *testing.T) {
	c := newSharedClone(t)
	standalone := c.standalone()
	for _, branch := range []string{"one", "nested/two", "nested/three"} {
		c.mustRun(c.work(), "git branch "+branch)
		testenv.Must(t, standalone.Keep(t.Context(), c.mounts()))
		c.mustRun(c.work(), "grep refs/heads/"+branch+" .git/standalone/packed-refs")
	}
}

func TestARepositoryThatGitCannotReadKeepsNoStaleRefs(t *testing.T) {
	c := newSharedClone(t)
	standalone := c.standalone()
	testenv.Must(t, standalone.Keep(t.Context(), c.mounts()))
	c.mustRun(c.work(), `echo damaged >.git/index`)
	if err := standalone.Keep(t.Context(), c.mounts()); err == nil {
		t.Error("there was no error")
	}
	c.mustRun(c.work(), `test ! -e .git/standalone`)
}

func TestACopyOfTheRepositoryFindsItsHistoryAfterAMove(t *testing.T) {
	c := newSharedClone(t)
	c.mustRun(c.work(), `git clone -q . copy`)
	c.move(keepRemote, "copy/.git/"+gitcmd.AlternatesFile)
	c.mustRun(c.work(), `git -C copy log -p >/dev/null`)
}

func TestARestoreOntoPartialHistoryFetchesOnDemand(t *testing.T) {
	c := newSharedClone(t)
	c.mustRun(c.dir, `touch base/pack-remote.promisor`)
	c.move(keepRemote)
	c.move(keepRemote)
	if got := c.mustRun(c.work(), `git config --get-all remote.origin.promisor`); got != "true" {
		t.Errorf("remote.origin.promisor is %q", got)
	}
}

func TestSlowAnyWorkSurvivesAnyChangeOfTheRemote(t *testing.T) {
	work := slices.Sorted(maps.Keys(agentsWork))
	changes := []string{keepRemote, deleteRemote, deleteTopic, forcePush}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			c := newSharedClone(t)
			for range 2 {
				for range 3 {
					name := work[random.IntN(len(work))]
					_, err := c.run(c.work(), agentsWork[name]) // An agent's commands fail too.
					t.Log(name, err)
				}
				change := changes[random.IntN(len(changes))]
				t.Log(change)
				c.checkSurvives("(" + change + ") || :")
			}
		})
	}
}

func FuzzPackedRefsSurviveBeingRewritten(f *testing.F) {
	id := strings.Repeat("a", 40)
	f.Add("# pack-refs with: peeled\n" + id + " refs/tags/v1\n^" + id + "\n")
	f.Fuzz(func(t *testing.T, content string) {
		refs := parsePackedRefs(content)
		if again := parsePackedRefs(formatPackedRefs(refs)); !slices.Equal(refs, again) {
			t.Errorf("%v became %v", refs, again)
		}
	})
}

// git-lfs reads the file too, and takes no quotes.
func TestAfterAMoveTheHistoryIsNamedAsInACheckout(t *testing.T) {
	c := newSharedClone(t)
	c.move(keepRemote)
	want := c.dir + "/history/.git/objects"
	if got := c.mustRun(c.work(), "cat .git/"+gitcmd.AlternatesFile); got != want {
		t.Errorf("the alternates are %s, want %s", got, want)
	}
}

func TestASubmoduleNamedHistoryKeepsItsOwnHistory(t *testing.T) {
	c := newSharedClone(t)
	c.mustRun(c.work(), `
		git init -q history; git -C history commit -q --allow-empty -m inner; git -C history repack -qad
		shared=$PWD/../history/history/.git/objects; mkdir -p $shared; mv history/.git/objects/pack $shared
		echo $shared >history/.git/objects/info/alternates; git add history; git commit -qm outer
		git pack-objects -q --revs --all ../base/pack </dev/null; cp ../base/* ../history/.git/objects/pack/`)
	c.base = c.mustRun(c.work(), "git rev-parse HEAD")
	c.move(keepRemote)
	c.mustRun(c.work(), `git -C history log`)
}

func TestLinkedWorkTreesFollowAMove(t *testing.T) {
	c := newSharedClone(t)
	c.mustRun(c.work(), `
		git worktree add -q "trees/my topic" topic; git worktree add -q --detach ../outside
		cd "trees/my topic"; echo staged >staged; git add staged`)
	c.checkSurvives(deleteRemote)
	if got := c.mustRun(c.work(), `git worktree prune; git -C "trees/my topic" status --porcelain`); got != "A  staged" {
		t.Errorf("its status is %q", got)
	}
}
