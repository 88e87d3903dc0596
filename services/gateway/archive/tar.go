package archive

import (
	"archive/tar"
	"io"
	"io/fs"
	"time"

	"github.com/agentshim/agentshim/pkg/snapshot"
)

// Once the names of maxLinkedFiles files with hard links are remembered, further small ones are written as copies.
const (
	maxLinkedFiles = 10_000
	smallFileBytes = 256 << 10
)

// tarWriter writes stored files, with their hard links and holes.
type tarWriter struct {
	// out is what archive writes to.
	out     io.Writer
	archive *tar.Writer
	// firstNames has the name under which each group of hard links was written first.
	firstNames map[linkGroup]string
	buffer     []byte
}

// linkGroup identifies the names of one file. HardLink alone does not, since a base and the chain on top of it may use
// one value for different files.
type linkGroup struct {
	hardLink      string
	size, modTime int64
}

func newTarWriter(out io.Writer) *tarWriter {
	return &tarWriter{out: out, archive: tar.NewWriter(out), firstNames: map[linkGroup]string{}, buffer: make([]byte, 32<<10)}
}

func (w *tarWriter) add(name string, file *snapshot.File) error {
	group := linkGroup{hardLink: file.HardLink, size: file.Size(), modTime: file.ModTime}
	if first, ok := w.firstNames[group]; ok {
		return w.addHardLink(name, first, file)
	}
	if file.HardLink != "" && (len(w.firstNames) < maxLinkedFiles || file.Size() > smallFileBytes) {
		w.firstNames[group] = name
	}
	if len(file.Holes) > 0 {
		return w.addSparse(name, file)
	}
	if err := w.archive.WriteHeader(headerOf(name, file)); err != nil || file.Size() == 0 {
		return err
	}
	return w.copyAndClose(w.archive, file.Open())
}

func (w *tarWriter) copyAndClose(out io.Writer, content io.ReadCloser) error {
	defer content.Close()
	_, err := io.CopyBuffer(out, content, w.buffer)
	return err
}

func (w *tarWriter) addHardLink(name, target string, file *snapshot.File) error {
	header := headerOf(name, file)
	header.Typeflag = tar.TypeLink
	header.Linkname = target
	header.Size = 0
	return w.archive.WriteHeader(header)
}

// forgetLinks is for the end of a tree, since another may use the same names for its groups of hard links.
func (w *tarWriter) forgetLinks() { clear(w.firstNames) }

func (w *tarWriter) addText(name, text string) error {
	if err := w.archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(text)), Mode: 0o644, ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := io.WriteString(w.archive, text)
	return err
}

func (w *tarWriter) close() error { return w.archive.Close() }

func headerOf(name string, file *snapshot.File) *tar.Header {
	header := &tar.Header{
		Typeflag: tar.TypeReg,
		Name:     name,
		Linkname: file.Link,
		Size:     file.Size(),
		Mode:     int64(file.Mode.Perm()),
		ModTime:  time.Unix(0, file.ModTime),
	}
	switch file.Mode.Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
	}
	if file.ModTime == 0 { // The time of a folder is not stored.
		header.ModTime = time.Now()
	}
	return header
}
