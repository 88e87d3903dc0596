package snapshot

import (
	"context"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
)

// target is a stored file that is to be restored.
type target struct {
	*File
	// present is what has its path and its type now, or nil.
	present *node
}

// isOnDisk reports whether what is present has the right content. A hard link never has, since its other names may be wrong.
func (t target) isOnDisk(ctx context.Context, files *opener) bool {
	if t.present == nil || t.present.hasHardLinks || t.HardLink != "" {
		return false
	}
	if t.Mode.Type() == fs.ModeSymlink {
		link, err := files.readLink(t.Path)
		return err == nil && link == t.Link
	}
	size := t.Size()
	if t.present.stamp.size != size {
		return false
	}
	isSame := false
	err := files.withFile(t.Path, t.present.stamp.mode, func(file *os.File) error {
		hasHoles := len(t.Holes) == 0 || slices.Equal(t.Holes, disk.Holes(file, size))
		isSame = hasHoles && t.content.isPrefixOf(ctx, dataOf(file, t.Holes, size))
		return nil
	})
	return err == nil && isSame
}

// mend corrects the mode, and if asked the time, of a file that is on disk.
func (t target) mend(dir *os.Root, name string, setsTime bool) error {
	if !t.Mode.IsRegular() {
		return nil
	}
	if t.present.stamp.mode != t.Mode {
		if err := dir.Chmod(name, t.Mode); err != nil {
			return err
		}
	}
	if !setsTime || t.present.stamp.modTime == t.ModTime {
		return nil
	}
	return dir.Chtimes(name, time.Time{}, time.Unix(0, t.ModTime))
}

// create writes the file or the link, in the place of what is present.
func (t target) create(ctx context.Context, dir *os.Root, name string, reader *contentReader) error {
	if t.present != nil {
		if err := dir.Remove(name); err != nil {
			return err
		}
	}
	if t.Mode.Type() == fs.ModeSymlink {
		return dir.Symlink(t.Link, name)
	}
	data := reader.open(t.content)
	defer data.Close()
	if err := disk.Create(dir, name, t.Mode, func(out *os.File) error { return t.write(ctx, out, data) }); err != nil {
		return err
	}
	return dir.Chtimes(name, time.Time{}, time.Unix(0, t.ModTime))
}

// write puts the data between the holes, which are never written.
func (t target) write(ctx context.Context, out *os.File, data io.Reader) error {
	for _, part := range disk.Between(t.Holes, t.Size()) {
		if _, err := copyAll(ctx, io.NewOffsetWriter(out, part.Offset), io.LimitReader(data, part.Length)); err != nil {
			return err
		}
	}
	if len(t.Holes) == 0 {
		return nil
	}
	return out.Truncate(t.Size())
}
