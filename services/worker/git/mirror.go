package git

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git/refs"
)

// mirror is one user's own bare repository, made of links to the packs of a cache entry. So it needs no lock, and what
// is fetched into it reaches nobody else unless it is published.
type mirror struct {
	bare
	remotes Remotes
	entry   *entry
	// address is the one that the repository answers at.
	address string
	// defaultBranch is empty if the repository has none.
	defaultBranch string
	// refs are the branches and tags that it has, and isCurrent says that the remote has just listed them.
	refs      refs.Set
	isCurrent bool
}

// withMirror asks the repository for its branches and tags, and calls use with a mirror that has them.
func (r Remotes) withMirror(ctx context.Context, address string, use func(*mirror) error) error {
	head, _, err := r.ask(ctx, address, "")
	if err != nil {
		return err
	}
	return r.withMirrorAt(ctx, head, use)
}

// withMirrorAt calls use with a mirror that has a head's branches and tags. If the head has none, the mirror has
// whatever is in the cache.
func (r Remotes) withMirrorAt(ctx context.Context, head Head, use func(*mirror) error) error {
	r, err := r.forHead(head)
	if err != nil {
		return err
	}
	e := r.Cache.acquire(r.entryName(head))
	defer r.Cache.release(e)
	err = r.withMirrorOf(e, head, func(m *mirror) error {
		if head.Refs != "" {
			if err := m.update(ctx, head); err != nil {
				return err
			}
		}
		err := use(m)
		if m.isCurrent { // A stored base's commit may have had to be fetched.
			head.Refs = m.refs
			head.DefaultBranch = m.defaultBranch
		}
		return err
	})
	if err != nil && isDamage(err) {
		e.isDamaged.Store(true)
		return fmt.Errorf("%w; the worker's copy of the repository was damaged, so try again", err)
	}
	if os.Chtimes(e.dir, time.Time{}, time.Now()) == nil { // It fails if nothing was ever fetched.
		r.startUpkeep(e, head)
	}
	return err
}

// entryName keeps what was fetched with credentials apart from what was fetched without.
func (r Remotes) entryName(head Head) string {
	return digest(withoutSuffix(head.Address), head.Credentials, head.isSHA256(), r.FetchesOnDemand)[:24]
}

// digest hashes strings, booleans and slices of these so that no two lists give the same.
func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return hex.EncodeToString(sum[:])
}

func (r Remotes) withMirrorOf(e *entry, head Head, use func(*mirror) error) error {
	return r.withBare(head.isSHA256(), func(b bare) error {
		m := &mirror{bare: b, remotes: r, entry: e, address: head.Address, defaultBranch: head.DefaultBranch}
		if err := m.reload(); err != nil {
			return err
		}
		return use(m)
	})
}

// damagedPack is how git says that a pack on this disk cannot be read.
var damagedPack = regexp.MustCompile(`packfile \S+ (does not match index|claims to have)|is not a GIT packfile|` +
	`too short to be a packfile|packed object \S+ \(stored in .*\) is corrupt|index file .* is too small|` +
	`failed to read (object|delta)|at offset \d+ from`)

func isDamage(err error) bool {
	return damagedPack.MatchString(err.Error()) && !strings.Contains(err.Error(), "remote:")
}

// reload makes the mirror what the entry is now.
func (m *mirror) reload() error {
	names, known, err := m.entry.linkInto(m.packs)
	if err != nil {
		return err
	}
	return errors.Join(m.packs.KeepOnly(names), m.setRefs(known))
}

func (m *mirror) setRefs(to refs.Set) error {
	m.refs = to
	return m.writeRefs(string(to))
}

// shortRef returns a caller's ref as a short name, with the default branch in place of none.
func (m *mirror) shortRef(name string) string { return shortRef(name, m.defaultBranch) }

func (m *mirror) commitOf(ctx context.Context, name string) (string, error) {
	return m.local.Run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
}

// hasCommit starts no git for the tip of a branch.
func (m *mirror) hasCommit(ctx context.Context, commit string) bool {
	if !refs.IsID(commit) {
		return false
	}
	if m.refs.HasBranchAt(commit) {
		return true
	}
	found, _ := m.commitOf(ctx, commit) // It fails if there is none.
	return found == commit
}

// FetchBase gives a shadow the files of a commit, for when the workspace's own repository does not have them.
func (r Remotes) FetchBase(ctx context.Context, source job.Source, into *shadow.Shadow) error {
	head, err := r.resolve(ctx, source)
	if err != nil {
		return err
	}
	return r.withFilesOf(ctx, head, func(m *mirror, head Head) error {
		return gitcmd.CopyObjects(ctx, m.local, into.Git(), "--shallow "+head.Commit, head.Commit)
	})
}
