package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"os"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/gitindex"
)

// Git's index is large, and git rewrites it at nearly every command. So a base stores it without its stat data, and a
// conversation stores its own as a patch on the base's. An index without a base, or of an unknown kind, is a file like any other.

// maxPatchShare is the part of an index from which a later base stores it whole again.
const maxPatchShare = 4

// examineGitIndex prepares the content of a change if it is an index that can be stored in that way, and reports whether it is.
func (d *draft) examineGitIndex(ctx context.Context, c *change, file *os.File) (bool, error) {
	if !isGitIndex(c.Path) || c.HardLink != "" || c.inBase == nil && d.kind != saveBase {
		return false, nil
	}
	index := parseGitIndex(file, c.node.stamp.size)
	if index == nil {
		return false, nil
	}
	c.unread = 0
	c.extent = extent{Size: int64(len(index.Bytes())), SHA256: sha256.Sum256(index.Bytes())}
	for _, stored := range []*File{c.inBase, c.before} {
		if stored != nil && len(stored.content.parts()) == 1 && stored.content.last().digest() == c.digest() {
			c.extent = stored.content.last()
			c.Sources = stored.content.extents[:len(stored.content.extents)-1]
			return true, nil
		}
	}
	c.prepared = index.Bytes()

	sources := d.patchSources(c)
	source, err := newContentReader(ctx, d.packs).gitIndex(sources, nil)
	if source == nil {
		return true, err
	}
	if patch := gitindex.Diff(source, index); d.kind != saveBase || len(patch) < len(c.prepared)/maxPatchShare {
		c.prepared = patch
		c.Sources = sources.extents
	}
	return true, nil
}

// patchSources returns what an index may be a patch on. Patches do not pile up: each replaces the one before it in its chain.
func (d *draft) patchSources(c *change) content {
	if d.kind == saveBase && c.before != nil {
		return c.before.content.upTo(min(len(c.before.content.extents), 1))
	}
	if c.inBase != nil && len(c.inBase.content.extents) <= maxPatches {
		return c.inBase.content
	}
	return content{}
}

// parseGitIndex returns nil for a file that cannot be read as an index.
func parseGitIndex(file io.ReaderAt, size int64) *gitindex.Index {
	if size > gitindex.MaxBytes {
		return nil
	}
	data := make([]byte, size)
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil
	}
	index, _ := gitindex.Parse(data) // The only error is ErrUnsupported.
	return index
}

// gitIndex returns a base's index, or nil if the content is not an index without stat data.
// If onDisk is set, it returns an index that may be the same, which then saves reading the store.
func (r *contentReader) gitIndex(c content, onDisk func() *gitindex.Index) (*gitindex.Index, error) {
	if len(c.parts()) != 1 || c.size() > gitindex.MaxBytes {
		return nil, nil
	}
	sum := c.last().SHA256
	memory := 2 * c.size() // Its entries take about as much as its bytes.
	return load(r.ctx, r.packs.cache, cacheKey{kind: kindGitIndex, sum: sum}, func() (*gitindex.Index, int64, error) {
		if onDisk != nil {
			if index := onDisk(); index != nil && sha256.Sum256(index.Bytes()) == sum {
				return index, memory, nil
			}
		}
		data, err := r.readAll(c)
		if err != nil {
			return nil, 0, err
		}
		if index, err := gitindex.Parse(data); err == nil && bytes.Equal(index.Bytes(), data) {
			return index, memory, nil
		}
		return nil, memory, nil
	})
}

// baseOfGitIndex returns the base's index that a file is, or is a patch on. It is empty for any other file.
func baseOfGitIndex(file *File) content {
	extents := file.content.extents
	if len(extents) == 0 || extents[0].Base == 0 || !isGitIndex(file.Path) || file.HardLink != "" || file.Size() > gitindex.MaxBytes {
		return content{}
	}
	if file.content.last().Base == 0 {
		return file.content.upTo(len(extents) - 1)
	}
	return file.content
}

// restoreGitIndex writes an index with stat data for the files that are as they were checked out, so that git need not read those.
// It comes after all other files. The index has the time of now, since git distrusts an entry that is not older.
func (r *restorer) restoreGitIndex(ctx context.Context, files *opener, t target) error {
	reader := newContentReader(ctx, r.packs)
	base := baseOfGitIndex(t.File)
	checkout, err := reader.gitIndex(base, func() (index *gitindex.Index) {
		if t.present.isRegular() {
			_ = files.withFile(t.Path, t.present.stamp.mode, func(file *os.File) error { // If it fails, the store has the index.
				index = parseGitIndex(file, t.present.stamp.size)
				return nil
			})
		}
		return index
	})
	if err != nil {
		return err
	}
	index := checkout
	if checkout != nil && len(base.extents) < len(t.content.extents) {
		if index, err = reader.patchGitIndex(checkout, t.content.last()); err != nil {
			return err
		}
	}
	if index == nil {
		return r.restoreFile(ctx, files, reader, t)
	}
	dir, name, err := files.folderOf(t.Path)
	if err != nil {
		return err
	}
	folder, err := dir.Stat(".")
	if err != nil {
		return err
	}
	data := index.WithStat(checkout, r.statsIn(folderOf(folderOf(t.Path)), folder))
	if err := disk.Prune(ctx, dir, name, nil); err != nil {
		return err
	}
	err = disk.Create(dir, name, t.Mode, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
	if err != nil {
		return err
	}
	return r.stamp(files, t.Path)
}

func (r *contentReader) patchGitIndex(source *gitindex.Index, patch extent) (*gitindex.Index, error) {
	stream := &contentStream{reader: r, rest: content{extents: []extent{patch}, isPatched: true}, plain: bytes.NewReader(source.Bytes())}
	data, err := stream.readAll()
	if err != nil {
		return nil, err
	}
	index, _ := gitindex.Parse(data) // What cannot be parsed is restored as it is.
	return index, nil
}

// statsIn returns the stat data of a repository's files, as far as they are their base's. They belong to whoever owns its .git.
func (r *restorer) statsIn(repository string, gitFolder os.FileInfo) func(string) (gitindex.Stat, bool) {
	device, user, group := disk.Ownership(gitFolder)
	return func(name string) (gitindex.Stat, bool) {
		path := join(repository, name)
		n, isRestored := r.stamps[path]
		if !isRestored {
			n = r.untouched.find(path)
		}
		if _, isOwn := r.own[path]; isOwn || n == nil || n.isDir() {
			return gitindex.Stat{}, false
		}
		return gitindex.Stat{
			ChangeTime: n.stamp.changeTime,
			ModTime:    n.stamp.modTime,
			Device:     device,
			User:       user,
			Group:      group,
			Inode:      n.stamp.inode,
			Size:       n.stamp.size,
		}, true
	}
}
