package outgoing

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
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
	"syscall"

	"github.com/klauspost/compress/zstd"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// AddTree adds a folder on this disk, with all that it holds, under a path.
func (f Files) AddTree(name, dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(inside string, _ fs.DirEntry, err error) error {
		f[path.Join(name, inside)] = filepath.Join(dir, inside)
		return err
	})
}

// Archive is what an import uploads.
type Archive struct {
	Import                api.Import
	Transcript, Workspace Files
}

// entry is a path of an archive. A folder has no source.
type entry struct {
	name, source string
	info         fs.FileInfo
}

// Write writes the archive as the gateway takes it. It fails before it has read any file if they hold more than maxBytes.
func (a Archive) Write(ctx context.Context, out io.Writer, maxBytes int64) error {
	transcript, transcriptErr := a.Transcript.entries(api.ArchiveTranscript)
	workspace, workspaceErr := a.Workspace.entries(api.ArchiveWorkspace)
	entries := slices.Concat(transcript, workspace)
	if err := cmp.Or(transcriptErr, workspaceErr, checkSize(entries, maxBytes)); err != nil {
		return err
	}
	compressed, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(api.ImportWindowBytes))
	if err != nil {
		return err
	}
	w := tarWriter{Writer: tar.NewWriter(compressed), buffer: make([]byte, 128<<10)}
	err = w.addDescription(a.Import)
	for _, each := range entries {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			break
		}
		err = w.add(each)
	}
	return cmp.Or(err, w.Close(), compressed.Close())
}

// entries returns the files, and the folders above them, under a folder at the archive's top and in the archive's order.
func (f Files) entries(top string) ([]entry, error) {
	sources := maps.Clone(f)
	for name := range f {
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			sources[folder] = ""
		}
	}
	delete(sources, ".")
	var entries []entry
	for _, name := range slices.SortedFunc(maps.Keys(sources), snapshot.ComparePaths) {
		added := entry{name: path.Join(top, name), source: sources[name]}
		if added.source != "" {
			var err error
			if added.info, err = os.Lstat(added.source); err != nil {
				return nil, err
			}
		}
		entries = append(entries, added)
	}
	return entries, nil
}

// checkSize names the largest of the paths at the top of the workspace, so that the user knows what to do without.
func checkSize(entries []entry, maxBytes int64) error {
	var total int64
	sizes := map[string]int64{}
	for _, each := range entries {
		if each.info != nil && each.info.Mode().IsRegular() {
			top, _, _ := strings.Cut(strings.TrimPrefix(each.name, api.ArchiveWorkspace+"/"), "/")
			sizes[top] += each.info.Size()
			total += each.info.Size()
		}
	}
	if total <= maxBytes {
		return nil
	}
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	var largest []string
	for _, name := range names[:min(len(names), 3)] {
		largest = append(largest, fmt.Sprintf("%q (%d MiB)", name, sizes[name]>>20))
	}
	return fmt.Errorf("the import holds %d MiB, and the limit is %d MiB (SHIM_MAX_WORKSPACE_MB). The largest paths are %s: "+
		"have git ignore what is not needed, or lower --history", total>>20, maxBytes>>20, strings.Join(largest, ", "))
}

type tarWriter struct {
	*tar.Writer
	buffer []byte
}

func (w tarWriter) addDescription(description api.Import) error {
	encoded, err := json.Marshal(description)
	if err != nil {
		return err
	}
	if err := w.WriteHeader(&tar.Header{Name: api.ArchiveImport, Mode: 0o644, Size: int64(len(encoded))}); err != nil {
		return err
	}
	_, err = w.Write(encoded)
	return err
}

// add leaves out a socket or a pipe.
func (w tarWriter) add(each entry) error {
	if each.info == nil || each.info.IsDir() {
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: each.name + "/", Mode: 0o755})
	}
	header := &tar.Header{Name: each.name, Mode: int64(each.info.Mode().Perm()), ModTime: each.info.ModTime()}
	switch each.info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(each.source)
		if err != nil {
			return err
		}
		header.Typeflag = tar.TypeSymlink
		header.Linkname = filepath.ToSlash(target)
		return w.WriteHeader(header)
	case 0:
		return w.addFile(header, each)
	}
	return nil
}

func (w tarWriter) addFile(header *tar.Header, each entry) error {
	file, err := os.OpenFile(each.source, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Typeflag = tar.TypeReg
	header.Size = each.info.Size()
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	written, err := io.CopyBuffer(w.Writer, struct{ io.Reader }{file}, w.buffer)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && written != header.Size {
		return fmt.Errorf("%s changed while it was being read: stop what writes it, and try again", each.source)
	}
	return err
}
