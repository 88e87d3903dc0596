package standalone

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/job"
)

// maxBorrowedBytes bounds the objects that are copied from shared history, since they count as the conversation's own.
const maxBorrowedBytes = 256 << 20

// ownHistory is the part of a repository's history that does not need the remote.
type ownHistory struct {
	// base is the commit that was checked out, whose tree is stored with the base. It is empty if there was none.
	base string
	// commits were made in the workspace. The boundary has the remote's commits that those build on, or that are in use.
	commits  []string
	boundary []string
}

func (h ownHistory) all() []string { return slices.Concat(h.commits, h.boundary) }

// writeStandalone fills the standalone folder.
func (b *borrower) writeStandalone(ctx context.Context) error {
	base, err := b.origin.baseCommit(ctx)
	if err != nil {
		return err
	}
	refs := b.refs()
	own, upstream, err := b.splitRefs(ctx, refs)
	if err != nil {
		return err
	}
	history, err := b.findOwnHistory(ctx, base, slices.Concat(idsOf(own), b.unnamedTips()), upstream)
	if err != nil {
		return err
	}
	commits := distinct(history.all())
	if err := b.packRefsOfCopy(refs, own); err != nil {
		return err
	}
	whole := slices.DeleteFunc(refs, func(r ref) bool {
		_, hasCommit := slices.BinarySearch(commits, r.commit())
		return !hasCommit && !slices.Contains(own, r)
	})
	needed, err := b.objectsBeyondBase(ctx, history, whole)
	if err != nil {
		return err
	}
	return errors.Join(
		b.packBorrowed(ctx, needed),
		b.writeShallow(path.Join(standaloneDir, shallowFile), history.boundary),
		b.write(path.Join(standaloneDir, packedRefsFile), formatPackedRefs(whole)),
	)
}

// packRefsOfCopy moves the refs that came with a copy to packed-refs. An export replaces that file, and so has no branch
// whose commits it lacks.
func (b *borrower) packRefsOfCopy(refs, own []ref) error {
	if !b.origin.isCopy {
		return nil
	}
	loose := slices.DeleteFunc(slices.Clone(refs), func(r ref) bool {
		_, err := b.root.Lstat(r.name)
		return err != nil || slices.Contains(own, r)
	})
	if len(loose) == 0 {
		return nil
	}
	if err := gitcmd.ReplaceFile(b.root, packedRefsFile, formatPackedRefs(refs)); err != nil {
		return err
	}
	var errs []error
	for _, r := range loose {
		errs = append(errs, b.root.Remove(r.name))
	}
	return errors.Join(errs...)
}

// splitRefs returns the refs that the agent has made, and the commits of the remote's branches. The remote's tags are in neither.
func (b *borrower) splitRefs(ctx context.Context, refs []ref) (own []ref, upstream []string, err error) {
	head := strings.TrimSpace(b.read("HEAD"))
	// The agent may have made or moved these, which only their objects show.
	var unclear []ref
	for _, r := range refs {
		switch {
		case !b.mayBeUpstream(r), b.origin.isCopy && "ref: "+r.name == head:
			own = append(own, r)
		case strings.HasPrefix(r.name, tagsPrefix), b.origin.isCopy:
			unclear = append(unclear, r)
		default:
			upstream = append(upstream, r.id)
		}
	}
	shared, err := objectSizes(ctx, b.origin.git, idsOf(unclear))
	for _, r := range unclear {
		if _, isShared := shared[r.id]; !isShared {
			own = append(own, r)
		} else if strings.HasPrefix(r.name, remotesPrefix) {
			upstream = append(upstream, r.id)
		}
	}
	return own, upstream, err
}

// findOwnHistory follows the tips back to the base, to the remote's branches, or to any commit in the shared history.
func (b *borrower) findOwnHistory(ctx context.Context, base string, tips, upstream []string) (ownHistory, error) {
	history := ownHistory{base: base}
	if base != "" {
		history.boundary = []string{base}
	}
	tips = slices.DeleteFunc(distinct(tips), func(tip string) bool { return tip == base })
	if len(tips) == 0 {
		return history, nil
	}
	tips, err := b.revList(ctx, tips, "--no-walk") // It peels tags, and drops those of a tree or a file.
	if err != nil {
		return ownHistory{}, err
	}
	// The agent may have deleted or moved the remote's refs, so some of the candidates may be shared all the same.
	revisions := slices.Concat(tips, gitcmd.Excluding(upstream), gitcmd.Excluding(history.boundary))
	candidates, err := b.revList(ctx, revisions)
	if err != nil {
		return ownHistory{}, err
	}
	shared, err := objectSizes(ctx, b.origin.git, candidates)
	if err != nil {
		return ownHistory{}, err
	}
	listed, err := b.revList(ctx, slices.Concat(revisions, gitcmd.Excluding(slices.Collect(maps.Keys(shared)))), "--boundary")
	if err != nil {
		return ownHistory{}, err
	}
	withoutParents := strings.Fields(b.read(shallowFile))
	for _, line := range listed {
		commit, isBoundary := strings.CutPrefix(line, "-")
		if isBoundary || slices.Contains(withoutParents, commit) {
			history.boundary = append(history.boundary, commit)
		} else {
			history.commits = append(history.commits, commit)
		}
	}
	upstreamTips := slices.DeleteFunc(tips, func(tip string) bool { return slices.Contains(history.commits, tip) })
	history.boundary = distinct(append(history.boundary, upstreamTips...))
	return history, nil
}

// objectsBeyondBase returns the objects that the commits, the refs and the index need, and that the base does not store.
func (b *borrower) objectsBeyondBase(ctx context.Context, history ownHistory, refs []ref) ([]string, error) {
	var trees []string
	for _, commit := range history.all() {
		trees = append(trees, commit+"^{tree}")
	}
	if history.base != "" {
		trees = append(trees, "^"+history.base+"^{tree}")
	}
	contents, err := b.revList(ctx, trees, "--objects", "--no-object-names", "--indexed-objects")
	needed := distinct(slices.Concat(contents, history.all(), idsOf(refs)))
	return slices.DeleteFunc(needed, func(id string) bool { return id == history.base }), err
}

// packBorrowed makes the standalone folder's pack hold those of the needed objects that lie in the shared history.
func (b *borrower) packBorrowed(ctx context.Context, needed []string) error {
	sizes, err := objectSizes(ctx, b.origin.git, needed)
	if err != nil {
		return err
	}
	var total int64
	for _, size := range sizes {
		total += size
	}
	if total > maxBorrowedBytes {
		return fmt.Errorf("they need more than %d MiB of it", maxBorrowedBytes>>20)
	}
	list := gitcmd.JoinLines(slices.Sorted(maps.Keys(sizes)))
	// The pack is named after its objects, so it is neither made nor stored again while they stay the same.
	dir := path.Join(standaloneDir, packsDir)
	name := fmt.Sprintf("pack-%.20x", sha256.Sum256([]byte(list)))
	if _, err := b.root.Stat(path.Join(dir, name+".idx")); err == nil {
		return nil
	}
	if err := b.root.RemoveAll(path.Dir(dir)); err != nil || len(sizes) == 0 {
		return err
	}
	made := filepath.Join(b.scratch, "borrowed-"+job.NewToken())
	defer os.RemoveAll(made)
	if err := b.origin.writePack(ctx, list, made, name); err != nil {
		return err
	}
	return b.copyPack(os.DirFS(made), name, dir)
}

// writePack writes the listed objects to a pack with that name in a new folder, and their index beside it.
func (o *origin) writePack(ctx context.Context, list, dir, name string) error {
	// git makes its temporary files among its objects, and may not write among the shared ones. So it only borrows those.
	alternates := filepath.Join(dir, "info", "alternates")
	if err := os.MkdirAll(filepath.Dir(alternates), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(alternates, []byte(gitcmd.AlternatesLine(o.objects)), 0o600); err != nil {
		return err
	}
	git := o.git.WithEnv(map[string]string{"GIT_OBJECT_DIRECTORY": dir})
	made := filepath.Join(dir, "made")
	hash, err := git.RunWithInput(ctx, list, "pack-objects", "--quiet", "--window=0", "--delta-base-offset", made)
	for _, extension := range []string{".pack", ".idx"} {
		if err == nil {
			err = os.Rename(made+"-"+hash+extension, filepath.Join(dir, name+extension))
		}
	}
	return err
}

// copyPack copies a pack into a folder of the repository. Its index goes last, since git looks for packs by that.
func (b *borrower) copyPack(from fs.FS, name, dir string) error {
	if err := b.root.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, file := range []string{name + ".pack", name + ".idx"} {
		if err := b.copyFile(from, file, path.Join(dir, file)); err != nil {
			return err
		}
	}
	return nil
}

func (b *borrower) copyFile(from fs.FS, name, to string) error {
	if info, err := fs.Lstat(from, name); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s is missing, or is no regular file", name)
	}
	in, err := from.Open(name)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := b.root.RemoveAll(to); err != nil {
		return err
	}
	out, err := b.root.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
