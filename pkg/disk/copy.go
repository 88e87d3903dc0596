package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/parallel"
)

// copyStepBytes is how much of a file is copied between two looks at the context.
const copyStepBytes = 16 << 20

// CopyTree copies a file, a link or a whole folder to the same path below another root, where its parent must exist.
// The path "." copies everything. Folders are merged, and anything else that is in the way is replaced.
//
// It keeps modes, holes and the files' modification times, follows no link, and skips sockets, pipes and devices. A copy shares
// its blocks with the original where the file system can do that, but is never a hard link, so a write to one cannot reach the other.
func CopyTree(ctx context.Context, from, to *os.Root, name string) error {
	c := &copier{pool: parallel.NewPool()}
	if name == "." {
		return c.copyEntries(ctx, from, to)
	}
	fromParent, err := from.OpenRoot(path.Dir(name))
	if err != nil {
		return err
	}
	defer fromParent.Close()
	toParent, err := to.OpenRoot(path.Dir(name))
	if err != nil {
		return err
	}
	defer toParent.Close()
	return c.copyEntry(ctx, fromParent, toParent, path.Base(name))
}

type copier struct {
	pool  parallel.Pool
	files FileCopier
}

// FileCopier copies files from one file system to another, or within one. Its zero value is ready, and is safe for concurrent use.
type FileCopier struct {
	// cannotClone is set by the first clone that fails, which saves a system call for each further file.
	cannotClone atomic.Bool
}

func (c *copier) copyEntries(ctx context.Context, from, to *os.Root) error {
	names, err := ReadNames(from)
	if err != nil {
		return err
	}
	return parallel.Each(ctx, c.pool, names, func(name string) error { return c.copyEntry(ctx, from, to, name) })
}

func (c *copier) copyEntry(ctx context.Context, from, to *os.Root, name string) error {
	info, err := from.Lstat(name)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		return WithAccess(from, name, info.Mode(), 0o500, func() error { return c.copyFolder(ctx, from, to, info) })
	case fs.ModeSymlink:
		target, err := from.Readlink(name)
		if err != nil {
			return err
		}
		return replacing(ctx, to, name, func() error { return to.Symlink(target, name) })
	case 0:
		return WithAccess(from, name, info.Mode(), 0o400, func() error {
			return replacing(ctx, to, name, func() error { return c.copyFile(ctx, from, to, info) })
		})
	}
	return nil
}

// replacing calls create. If something has the name already, it deletes that and calls create again.
func replacing(ctx context.Context, dir *os.Root, name string, create func() error) error {
	if err := create(); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := Prune(ctx, dir, name, nil); err != nil {
		return err
	}
	return create()
}

func (c *copier) copyFolder(ctx context.Context, from, to *os.Root, info fs.FileInfo) error {
	name := info.Name()
	err := replacing(ctx, to, name, func() error {
		if present, err := to.Lstat(name); err == nil && present.IsDir() {
			return to.Chmod(name, 0o700)
		}
		return to.Mkdir(name, 0o700)
	})
	if err != nil {
		return err
	}
	fromInner, err := from.OpenRoot(name)
	if err != nil {
		return err
	}
	defer fromInner.Close()
	toInner, err := to.OpenRoot(name)
	if err != nil {
		return err
	}
	defer toInner.Close()
	if err := c.copyEntries(ctx, fromInner, toInner); err != nil {
		return err
	}
	return to.Chmod(name, info.Mode()&(fs.ModePerm|fs.ModeSticky))
}

func (c *copier) copyFile(ctx context.Context, from, to *os.Root, info fs.FileInfo) error {
	source, err := OpenToRead(from, info.Name())
	if err != nil {
		return err
	}
	defer source.Close()
	return c.files.Copy(ctx, source, to, info)
}

// Copy makes a new file in a folder, with the name, the mode and the time in info, as CopyTree does.
// It fails with io.EOF if source is shorter than info says.
func (c *FileCopier) Copy(ctx context.Context, source *os.File, to *os.Root, info fs.FileInfo) error {
	err := errors.ErrUnsupported
	if !c.cannotClone.Load() {
		err = clone(source, to, info)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		c.cannotClone.Store(true)
		err = Create(to, info.Name(), info.Mode().Perm(), func(target *os.File) error { return copyContent(ctx, source, target, info) })
	}
	if err != nil {
		return err
	}
	return to.Chtimes(info.Name(), time.Time{}, info.ModTime())
}

// copyContent copies what lies between a file's holes. On Linux, io.CopyN has the kernel do that with copy_file_range.
func copyContent(ctx context.Context, source, target *os.File, info fs.FileInfo) error {
	var holes []Range
	if Allocated(info) < info.Size() {
		holes = Holes(source, info.Size())
	}
	for _, data := range Between(holes, info.Size()) {
		if len(holes) > 0 {
			_, sourceErr := source.Seek(data.Offset, io.SeekStart)
			_, targetErr := target.Seek(data.Offset, io.SeekStart)
			if err := errors.Join(sourceErr, targetErr); err != nil {
				return err
			}
		}
		for left := data.Length; left > 0; left -= copyStepBytes {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if _, err := io.CopyN(target, source, min(left, copyStepBytes)); err != nil {
				return err
			}
		}
	}
	if len(holes) == 0 {
		return nil
	}
	return target.Truncate(info.Size())
}
