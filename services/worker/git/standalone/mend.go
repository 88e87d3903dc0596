package standalone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/services/worker/git/packs"
)

// probeDepth is how many commits are followed to see that a commit's history is there. The mirror has all of a commit's
// ancestors or none. A stored base brings only the commits of the bases before it, which are far fewer than this.
const probeDepth = 300

// mend points the repository at its history in this directory, and removes what refers to objects that are no longer there.
// It returns a note if the agent may notice.
func (b *borrower) mend(ctx context.Context, origins []*origin, refresh func()) (note string, err error) {
	if b.origin == nil {
		return "", nil
	}
	if err := errors.Join(b.relinkHistory(origins), b.installBorrowed(), b.deleteCommitGraph()); err != nil {
		return "", err
	}
	boundary, err := b.boundary(ctx)
	if err != nil {
		return "", err
	}
	lost, isWhole, err := b.inspect(ctx, boundary)
	if err == nil && (!isWhole || len(lost) > 0) {
		refresh()
		lost, isWhole, err = b.inspect(ctx, boundary)
	}
	err = errors.Join(err, b.allowFetchOnDemand())
	switch {
	case err != nil:
		return "", err
	case !isWhole && b.origin.isCopy:
		note = fmt.Sprintf("The original folder no longer gives the earlier history of the repository in %q, so that is now a "+
			"shallow clone. Its files and its own commits are whole.", b.dir)
		return note, b.cutHistory(boundary)
	case !isWhole:
		note = fmt.Sprintf("The remote no longer gives the earlier history of the repository in %q, so that is now a shallow clone. "+
			"Its files, branches and own commits are whole. `git fetch --unshallow` gets what the remote has.", b.dir)
		return note, b.cutHistory(boundary)
	case len(lost) > 0:
		return "", b.deleteRefs(lost) // `git fetch --prune` would have done the same.
	}
	return "", nil
}

// installBorrowed makes the borrowed objects the repository's own. They may be from a branch that has since been deleted.
func (b *borrower) installBorrowed() error {
	borrowed, err := fs.Sub(b.root.FS(), path.Join(standaloneDir, packsDir))
	if err != nil {
		return err
	}
	indexes, _ := fs.Glob(borrowed, "pack-*.idx") // The pattern is valid.
	for _, index := range indexes {
		if _, err := b.root.Stat(path.Join(packsDir, index)); err == nil {
			continue
		}
		if err := b.copyPack(borrowed, strings.TrimSuffix(index, ".idx"), packsDir); err != nil {
			return err
		}
	}
	return nil
}

// deleteCommitGraph deletes a cache that `git gc` writes. With it, git would take missing commits for present.
func (b *borrower) deleteCommitGraph() error {
	return errors.Join(b.root.RemoveAll("objects/info/commit-graph"), b.root.RemoveAll("objects/info/commit-graphs"))
}

// allowFetchOnDemand makes the repository a partial clone if this worker's copy of its history is one.
func (b *borrower) allowFetchOnDemand() error {
	config := b.read("config")
	isPartial := packs.In(filepath.Dir(b.origin.objects)).IsPartial()
	if !isPartial || !strings.Contains(config, `[remote "origin"]`) || strings.Contains(config, "promisor = true") {
		return nil
	}
	partial := gitcmd.ConfigSection("remote", "origin", "promisor", "true", "partialclonefilter", gitcmd.SmallBlobs)
	return b.write("config", config+"\n"+partial)
}

// boundary returns the remote's commits that the repository's own work builds on.
func (b *borrower) boundary(ctx context.Context) ([]string, error) {
	if kept := onlyObjectIDs(strings.Fields(b.read(path.Join(standaloneDir, shallowFile)))); len(kept) > 0 {
		return kept, nil
	}
	base, err := b.origin.baseCommit(ctx)
	return strings.Fields(base), err
}

// inspect returns the remote's refs whose objects are gone, and reports whether all else has its history.
func (b *borrower) inspect(ctx context.Context, boundary []string) (lost []ref, isWhole bool, err error) {
	upstream := slices.DeleteFunc(b.refs(), func(r ref) bool { return !b.mayBeUpstream(r) })
	shared, err := objectSizes(ctx, b.origin.git, distinct(slices.Concat(idsOf(upstream), boundary)))
	if err != nil {
		return nil, false, err
	}
	var sharedTips, ownTips []string
	for _, commit := range boundary {
		if _, isShared := shared[commit]; !isShared {
			ownTips = append(ownTips, commit)
			continue
		}
		if _, err := b.revList(ctx, []string{commit}, "--quiet", "--max-count="+strconv.Itoa(probeDepth)); err != nil {
			return nil, false, context.Cause(ctx)
		}
		sharedTips = append(sharedTips, commit)
	}
	var unshared []ref
	for _, r := range upstream {
		if _, isShared := shared[r.id]; isShared {
			sharedTips = append(sharedTips, r.id)
		} else {
			unshared = append(unshared, r)
		}
	}
	fetched, lost, err := b.splitByPresence(ctx, unshared)
	ownTips = append(ownTips, idsOf(fetched)...)
	if err != nil || len(ownTips) == 0 {
		return lost, true, err
	}
	// What the agent has fetched may build on a commit that was force-pushed away.
	_, err = b.revList(ctx, slices.Concat(ownTips, gitcmd.Excluding(sharedTips)), "--quiet")
	return lost, err == nil, context.Cause(ctx)
}

// splitByPresence separates the refs whose objects the repository has from the rest.
func (b *borrower) splitByPresence(ctx context.Context, refs []ref) (present, missing []ref, err error) {
	if len(refs) == 0 {
		return nil, nil, nil
	}
	// This git has no config, so a partial clone makes it fetch nothing.
	git := b.origin.git.WithEnv(map[string]string{"GIT_OBJECT_DIRECTORY": filepath.Join(b.gitDir, "objects")})
	sizes, err := objectSizes(ctx, git, idsOf(refs))
	for _, r := range refs {
		if _, found := sizes[r.id]; found {
			present = append(present, r)
		} else {
			missing = append(missing, r)
		}
	}
	return present, missing, err
}

// cutHistory makes the repository a shallow clone that ends at the boundary.
func (b *borrower) cutHistory(boundary []string) error {
	whole := map[string]bool{}
	for _, r := range parsePackedRefs(b.read(path.Join(standaloneDir, packedRefsFile))) {
		whole[r.name] = true
	}
	lost := slices.DeleteFunc(b.refs(), func(r ref) bool { return whole[r.name] || !b.mayBeUpstream(r) })
	return errors.Join(b.writeShallow(shallowFile, boundary), b.deleteRefs(lost), b.deleteReflogs())
}

func (b *borrower) deleteRefs(lost []ref) error {
	isLost := map[string]bool{}
	var errs []error
	for _, r := range lost {
		isLost[r.name] = true
		errs = append(errs, b.root.RemoveAll(r.name), b.root.RemoveAll(path.Join("logs", r.name)))
	}
	const originHead = originBranches + "HEAD"
	if target := strings.TrimSpace(strings.TrimPrefix(b.read(originHead), "ref:")); isLost[target] {
		errs = append(errs, b.root.RemoveAll(originHead), b.root.RemoveAll(path.Join("logs", originHead)))
	}
	packed := slices.DeleteFunc(parsePackedRefs(b.read(packedRefsFile)), func(r ref) bool { return isLost[r.name] })
	return errors.Join(errors.Join(errs...), b.write(packedRefsFile, formatPackedRefs(packed)))
}

// deleteReflogs spares the stashes. The other logs may name commits that are gone.
func (b *borrower) deleteReflogs() error {
	stashes := b.read(stashLog)
	if err := b.root.RemoveAll("logs"); err != nil || stashes == "" {
		return err
	}
	return b.write(stashLog, stashes)
}
