package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/packs"
	"github.com/agentshim/agentshim/services/worker/git/refs"
	"github.com/agentshim/agentshim/services/worker/git/uploadpack"
)

// These are the filters of a fetch. A partial copy starts with no blobs, and then takes gitcmd.SmallBlobs.
const (
	allBlobs = ""
	noBlobs  = "blob:none"
)

// withFilesOf calls use with a mirror that has a head's commit, and all of its files. If the remote has lost some of
// the head's refs since it was asked, use gets the head as it is now.
func (r Remotes) withFilesOf(ctx context.Context, head Head, use func(*mirror, Head) error) error {
	isReady := false
	attempt := func(m *mirror) error {
		if err := m.ensureFiles(ctx, head); err != nil {
			return err
		}
		isReady = true
		return use(m, head)
	}
	err := r.withMirrorAt(ctx, head, attempt)
	if err == nil || isReady || head.Refs == "" || ctx.Err() != nil {
		return err
	}
	now, askErr := r.askAgain(ctx, head)
	if askErr != nil || now == head {
		return err
	}
	head = now
	return r.withMirrorAt(ctx, head, attempt)
}

func (r Remotes) askAgain(ctx context.Context, head Head) (Head, error) {
	r, err := r.forHead(head)
	if err != nil {
		return Head{}, err
	}
	if head.Branch != "" {
		return r.resolve(ctx, sourceAt(head.Address, head.Branch))
	}
	return r.resolve(ctx, sourceAt(head.Address, head.Commit))
}

// update brings the mirror and its entry to a head's refs. If the entry has them, it neither fetches nor waits.
func (m *mirror) update(ctx context.Context, head Head) error {
	to := head.Refs
	m.defaultBranch = head.DefaultBranch
	m.isCurrent = true
	if m.refs == to {
		return nil
	}
	return m.entry.whileFetching(ctx, func() error {
		if err := m.reload(); err != nil || m.refs == to {
			return err
		}
		before := m.refs
		err := m.publishing(func() error {
			if len(before.Tips()) == 0 && len(to.Tips()) > 0 {
				return m.fetchFirst(ctx, to.Tips())
			}
			return m.fetch(ctx, m.filter(), to.TipsNotIn(before))
		})
		if err != nil {
			return err
		}
		return errors.Join(m.entry.setRefs(to, before), m.setRefs(to))
	})
}

// publishing gives the entry the packs that fetch adds to the mirror.
func (m *mirror) publishing(fetch func() error) error {
	before, err := m.packs.Names()
	if err != nil {
		return err
	}
	if err := fetch(); err != nil {
		return err
	}
	after, err := m.packs.Names()
	if err != nil {
		return err
	}
	return m.entry.publish(m.packs, packs.Without(after, before), nil)
}

func (m *mirror) filter() string {
	if m.packs.IsPartial() {
		return gitcmd.SmallBlobs
	}
	return allBlobs
}

var errOverLimit = errors.New("it is larger than its limit")

// fetchFirst finds out by trying whether a repository is small, since no server says how large it is.
func (m *mirror) fetchFirst(ctx context.Context, tips []string) error {
	if m.packs.IsPartial() {
		return m.fetch(ctx, noBlobs, tips) // A crash came between the packs and the refs.
	}
	if !m.mayBePartial(ctx) {
		return m.fetch(ctx, allBlobs, tips)
	}
	err := withSizeLimit(ctx, m.dir, m.remotes.Cache.maxWholeBytes, errOverLimit, func(ctx context.Context) error {
		return m.fetch(ctx, allBlobs, tips)
	})
	if !errors.Is(err, errOverLimit) {
		return err
	}
	if err := errors.Join(os.RemoveAll(filepath.Join(m.dir, "objects")), m.reload()); err != nil {
		return err
	}
	return m.fetch(ctx, noBlobs, tips)
}

// mayBePartial reports whether the server can leave blobs out, and an agent's git can fetch them later.
func (m *mirror) mayBePartial(ctx context.Context) (offers bool) {
	if !m.remotes.FetchesOnDemand {
		return false
	}
	if version, _ := m.local.Version(ctx); isBefore(version, leastVersionOnDemand) {
		return false
	}
	// If the server cannot be reached, the fetch says why.
	_ = m.remotes.withServer(ctx, m.address, func(server uploadpack.Server) error {
		offers = uploadpack.OffersFilters(ctx, server)
		return nil
	})
	return offers
}

// ensureCommit fetches a commit that no branch or tag reaches, such as a pull request's. It stays out of the entry.
func (m *mirror) ensureCommit(ctx context.Context, commit string) error {
	if m.hasCommit(ctx, commit) {
		return nil
	}
	if !refs.IsID(commit) {
		return fmt.Errorf("%q is not the hash of a commit", commit)
	}
	if err := m.fetch(ctx, m.filter(), []string{commit}); err != nil {
		return fmt.Errorf("it has no ref %q (%w)", commit, err)
	}
	if !m.hasCommit(ctx, commit) {
		return fmt.Errorf("%s is not a commit", commit)
	}
	return nil
}

// ensureFiles fetches what the mirror lacks of a head's commit and its files.
func (m *mirror) ensureFiles(ctx context.Context, head Head) error {
	if head.Commit == "" {
		return nil
	}
	isShared := m.hasCommit(ctx, head.Commit)
	if !isShared && !m.isCurrent {
		if err := m.askAndUpdate(ctx); err != nil {
			return err
		}
		isShared = m.hasCommit(ctx, head.Commit)
	}
	if !isShared {
		if err := m.ensureCommit(ctx, head.Commit); err != nil {
			return err
		}
		return m.fetchBlobs(ctx, head.Commit)
	}
	if missing, err := m.missingBlobs(ctx, head.Commit); err != nil || len(missing) == 0 {
		return err
	}
	return m.entry.whileFetching(ctx, func() error {
		if _, _, err := m.entry.linkInto(m.packs); err != nil { // Another user may have fetched them meanwhile.
			return err
		}
		return m.publishing(func() error { return m.fetchBlobs(ctx, head.Commit) })
	})
}

// askAndUpdate is for a stored base, which comes with no refs.
func (m *mirror) askAndUpdate(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, m.remotes.Cache.restoreAskTimeout)
	defer cancel()
	now, _, err := m.remotes.ask(asking, m.address, "")
	if err != nil {
		return err
	}
	if now.isSHA256() != m.isSHA256 {
		return errors.New("the repository was replaced by one with another kind of hash")
	}
	return m.update(ctx, now)
}

func (m *mirror) missingBlobs(ctx context.Context, commit string) (missing []string, err error) {
	if !m.packs.IsPartial() {
		return nil, nil
	}
	listed, err := m.local.Run(ctx, "rev-list", "--quiet", "--objects", "--missing=print", commit+"^{tree}")
	return strings.Fields(strings.ReplaceAll(listed, "?", "")), err
}

// fetchBlobs fetches a commit's missing files in one batch.
func (m *mirror) fetchBlobs(ctx context.Context, commit string) error {
	missing, err := m.missingBlobs(ctx, commit)
	if err != nil || len(missing) == 0 {
		return err
	}
	return m.remotes.withConnection(ctx, m.address, func(c connection) error {
		// A server would take the commits that we have as a sign that we have their files too.
		return m.fetchWith(ctx, withFilter(c.git, noBlobs).Set("fetch.negotiationAlgorithm", "noop"), missing)
	})
}

// fetch gets objects by their hashes, so that it gets just what was listed, and saves the request for another list.
func (m *mirror) fetch(ctx context.Context, filter string, wanted []string) error {
	if len(wanted) == 0 {
		return nil
	}
	err := m.remotes.withConnection(ctx, m.address, func(c connection) error {
		return m.fetchWith(ctx, withFilter(c.git, filter), wanted, "--update-shallow")
	})
	if agent.Exists(filepath.Join(m.dir, "shallow")) {
		return errors.New("it is a shallow clone: run `git fetch --unshallow` there")
	}
	return err
}

// withFilter makes origin a remote that left blobs out, and from which git fetches one by itself when it needs it.
func withFilter(git gitcmd.Runner, filter string) gitcmd.Runner {
	if filter == allBlobs {
		return git
	}
	return git.
		WithEnv(map[string]string{"GIT_NO_LAZY_FETCH": ""}).
		Set("remote.origin.promisor", "true").
		Set("remote.origin.partialCloneFilter", filter)
}

// fetchWith leaves all that it fetches in packs.
func (b bare) fetchWith(ctx context.Context, git gitcmd.Runner, wanted []string, options ...string) error {
	command := []string{"fetch", "--quiet", "--stdin", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no"}
	command = append(append(command, options...), "origin")
	return withRoom(ctx, b.dir, func(ctx context.Context) error {
		if _, err := git.In(b.dir).Set("fetch.unpackLimit", "1").RunWithInput(ctx, gitcmd.JoinLines(wanted), command...); err != nil {
			return err
		}
		return b.packLoose(ctx)
	})
}

// packLoose is for a server of plain files (dumb HTTP), from which git copies loose objects as they are.
func (b bare) packLoose(ctx context.Context) error {
	loose, _ := fs.Glob(os.DirFS(filepath.Join(b.dir, "objects")), "??/*") // The pattern is valid.
	if len(loose) == 0 {
		return nil
	}
	packed, err := b.newPack(ctx, strings.NewReader(strings.ReplaceAll(gitcmd.JoinLines(loose), "/", "")), "--incremental")
	if err == nil {
		_, err = b.packs.LinkAll(packed)
	}
	return err
}
