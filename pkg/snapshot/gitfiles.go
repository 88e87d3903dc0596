package snapshot

import (
	"bytes"
	"context"
	"io"
	"os"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

// maxGitFileBytes bounds the files of .git that a tree keeps in memory, before compression. It has room for the index of 500,000 files.
const maxGitFileBytes = 64 << 20

// gitFiles holds copies of the files of a checkout's .git, by their path. Git itself could not bring them back after a turn.
type gitFiles map[string]gitFile

type gitFile struct {
	stamp      stamp
	compressed []byte
}

// refresh returns copies of the files that a tree has in any .git, apart from those of Git LFS. It reads only what has changed.
func (g gitFiles) refresh(ctx context.Context, root *os.Root, top *node) (gitFiles, error) {
	files := &opener{root: root}
	defer files.close()
	copies := gitFiles{}
	var size int64
	for path, n := range top.below("") {
		if gitPart(path) == "" || inLFSFolder(path) || !n.isRegular() || size+n.stamp.size > maxGitFileBytes {
			continue
		}
		size += n.stamp.size
		if known, ok := g[path]; ok && known.stamp == n.stamp {
			copies[path] = known
			continue
		}
		var compressed bytes.Buffer
		err := files.withFile(path, n.stamp.mode, func(file *os.File) error {
			return frame.Compress(&compressed, func(plain io.Writer) error {
				_, err := copyAll(ctx, plain, io.LimitReader(file, n.stamp.size))
				return err
			})
		})
		if isGone(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		copies[path] = gitFile{stamp: n.stamp, compressed: bytes.Clone(compressed.Bytes())}
	}
	return copies, nil
}

// write creates the file again. It keeps its time, by which git tells which entries of an index it can trust.
func (f gitFile) write(root *os.Root, path string) error {
	content, err := frame.DecompressBytes(f.compressed, f.stamp.size)
	if err != nil {
		return err
	}
	err = disk.Create(root, path, f.stamp.mode, func(file *os.File) error {
		_, err := file.Write(content)
		return err
	})
	if err != nil {
		return err
	}
	return root.Chtimes(path, time.Time{}, time.Unix(0, f.stamp.modTime))
}
