package foldercopy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/gitindex"
	"github.com/agentshim/agentshim/pkg/parallel"
)

// maxTries is how often a file is copied while somebody keeps writing it. The last copy is then taken as it is.
const maxTries = 3

var errChanged = errors.New("it was written while it was copied")

// copier writes what a survey has listed.
type copier struct {
	source Source
	target Target
	// isRefill says that only the ignored files are copied, and only where the target has nothing.
	isRefill bool
	pool     parallel.Pool
	files    disk.FileCopier

	mu sync.Mutex
	// stats has the files that git may track, by their paths.
	stats           map[string]copiedStat
	unreadable      []string
	mayNameOriginal []string
}

// copiedStat is the stat data of a file and of its copy.
type copiedStat struct{ from, to gitindex.Stat }

func newCopier(source Source, target Target, isRefill bool) *copier {
	return &copier{source: source, target: target, isRefill: isRefill, pool: parallel.NewPool(), stats: map[string]copiedStat{}}
}

// copyEntries copies what a folder holds. dir is its path. Only its folders are copied side by side, since the kernel creates
// one file at a time in each folder, and others would spin meanwhile.
func (c *copier) copyEntries(ctx context.Context, from, to *os.Root, dir string, folder *entry) error {
	var files []*entry
	var batches [][]*entry
	for _, e := range folder.children {
		if e.mode.IsDir() {
			batches = append(batches, []*entry{e})
		} else {
			files = append(files, e)
		}
	}
	return parallel.Each(ctx, c.pool, append(batches, files), func(batch []*entry) error {
		for _, e := range batch {
			if err := c.copyOrPassOver(ctx, from, to, path.Join(dir, e.name), e); err != nil {
				return err
			}
		}
		return nil
	})
}

// copyOrPassOver does not fail for an entry that has been deleted since the survey, or that may not be read.
func (c *copier) copyOrPassOver(ctx context.Context, from, to *os.Root, name string, e *entry) error {
	err := c.copyEntry(ctx, from, to, name, e)
	switch {
	case isGone(err), c.isRefill && errors.Is(err, fs.ErrExist):
		return nil
	case errors.Is(err, fs.ErrPermission):
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unreadable = append(c.unreadable, name)
		return nil
	case err != nil && !e.mode.IsDir():
		return fmt.Errorf("%q: %w", name, err)
	}
	return err
}

func (c *copier) copyEntry(ctx context.Context, from, to *os.Root, name string, e *entry) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case e.isLeftOut:
		return nil
	case e.mode.IsDir():
		return c.copyFolder(ctx, from, to, name, e)
	case c.isRefill && !e.isIgnored:
		return nil
	case e.mode.Type() == fs.ModeSymlink:
		target, err := from.Readlink(e.name)
		if err != nil {
			return err
		}
		return to.Symlink(move{from: c.source.Top, to: c.target.Work}.linkTarget(name, target), e.name)
	}
	return c.copyWorkFile(ctx, from, to, name, e)
}

func (c *copier) copyFolder(ctx context.Context, from, to *os.Root, name string, e *entry) error {
	isNew := true
	if c.isRefill {
		present, err := to.Lstat(e.name)
		isNew = isGone(err) && e.isIgnored
		if !isNew && (err != nil || !present.IsDir()) {
			return nil // The agent has deleted or replaced it.
		}
	}
	fromInner, err := from.OpenRoot(e.name)
	if err != nil {
		return err
	}
	defer fromInner.Close()
	// The survey has checked what had this name then, and a link may have taken its place.
	if info, err := fromInner.Stat("."); err != nil || !c.source.Rights.MayRead(info) {
		return fs.ErrPermission
	}
	if isNew {
		if err := to.Mkdir(e.name, 0o700); err != nil {
			return err
		}
	}
	toInner, err := to.OpenRoot(e.name)
	if err != nil {
		return err
	}
	defer toInner.Close()
	if err := c.copyEntries(ctx, fromInner, toInner, name, e); err != nil || !isNew {
		return err
	}
	return to.Chmod(e.name, e.mode.Perm()|0o700) // The original may be another user's, and the later steps write here.
}

// copyWorkFile copies a regular file, and remembers what the later steps need of it.
func (c *copier) copyWorkFile(ctx context.Context, from, to *os.Root, name string, e *entry) error {
	original, err := c.copyFile(ctx, from, to, e.name)
	if err != nil {
		return err
	}
	var copied fs.FileInfo
	if original != nil && !e.isIgnored {
		if copied, err = to.Lstat(e.name); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if mayNameItsFolder(name) {
		c.mayNameOriginal = append(c.mayNameOriginal, name)
	}
	if copied != nil {
		c.stats[name] = copiedStat{from: statOf(original), to: statOf(copied)}
	}
	return nil
}

// copyFile returns the original's metadata, or nil if that kept changing.
func (c *copier) copyFile(ctx context.Context, from, to *os.Root, name string) (fs.FileInfo, error) {
	for try := 1; ; try++ {
		original, err := c.copyFileOnce(ctx, from, to, name)
		if !errors.Is(err, errChanged) {
			return original, err
		}
		if try == maxTries {
			return nil, nil
		}
		if err := to.Remove(name); err != nil {
			return nil, err
		}
	}
}

func (c *copier) copyFileOnce(ctx context.Context, from, to *os.Root, name string) (fs.FileInfo, error) {
	file, err := disk.OpenToRead(from, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	before, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !before.Mode().IsRegular():
		return nil, fs.ErrNotExist // Something else has taken its place.
	case !c.source.Rights.MayRead(before):
		return nil, fs.ErrPermission
	}
	if err := c.files.Copy(ctx, file, to, before); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	after, err := file.Stat()
	if err == nil && statOf(after) != statOf(before) {
		return nil, errChanged
	}
	return before, err
}

func statOf(info fs.FileInfo) gitindex.Stat {
	stat := gitindex.Stat{ModTime: info.ModTime().UnixNano(), Size: info.Size()}
	stat.Inode, stat.ChangeTime = disk.Identity(info)
	stat.Device, stat.User, stat.Group = disk.Ownership(info)
	return stat
}

// read returns a regular file that the job may read, with its metadata.
func (c *copier) read(dir *os.Root, name string, maxBytes int64) ([]byte, fs.FileInfo, error) {
	file, err := disk.OpenToRead(dir, name)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, nil, err
	case !info.Mode().IsRegular() || info.Size() > maxBytes:
		return nil, nil, fmt.Errorf("%s is no regular file of up to %d bytes", name, maxBytes)
	case !c.source.Rights.MayRead(info):
		return nil, nil, fmt.Errorf("%s: %w", name, fs.ErrPermission)
	}
	content, err := io.ReadAll(io.LimitReader(file, maxBytes))
	return content, info, err
}
