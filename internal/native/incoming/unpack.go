package incoming

import (
	"archive/tar"
	"bytes"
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
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// maxEntries is several times what a conversation can store beside its bases.
const maxEntries = 5_000_000

// unpacked has the type of each path that was unpacked, such as "workspace/go.mod".
type unpacked map[string]fs.FileMode

// in returns the sorted paths below one of the top folders, relative to it.
func (u unpacked) in(top string) []string {
	var paths []string
	for name := range u {
		if inside, ok := strings.CutPrefix(name, top+"/"); ok {
			paths = append(paths, inside)
		}
	}
	slices.Sort(paths)
	return paths
}

func (u unpacked) isFile(name string) bool {
	kind, exists := u[name]
	return exists && kind.IsRegular()
}

// unpacker writes an entry only into a folder that it has itself made under that very name, and it makes the links last.
// So nothing is written through a link, over another file, or under a second name that the disk has for a folder.
type unpacker struct {
	root  *os.Root
	files unpacked
	notes *notes
	// links has the targets of the symbolic links that have yet to be made.
	links map[string]string
	// room is the free space on the disk that the files have not taken yet.
	room int64
	// folder is the folder that was last written to, which the next file is likely to lie in too.
	folder     *os.Root
	folderName string
	buffer     []byte
}

func unpack(archive io.Reader, root *os.Root, notes *notes) (unpacked, error) {
	u := &unpacker{root: root, files: unpacked{}, notes: notes, links: map[string]string{}, buffer: make([]byte, 128<<10)}
	defer u.closeFolder()
	u.room = 1 << 62
	if space := disk.SpaceAt(root.Name()); space.Total > 0 {
		u.room = int64(space.Free)
	}
	for _, top := range []string{WorkspaceDir, TranscriptDir, agentsGitDir} {
		if err := root.Mkdir(top, fs.ModePerm); err != nil {
			return nil, err
		}
		u.files[top] = fs.ModeDir
	}
	if err := u.addAll(tar.NewReader(archive)); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(u.links)) {
		if err := root.Symlink(u.links[name], name); err != nil {
			u.noteLeftOut(name, err)
			continue
		}
		u.files[name] = fs.ModeSymlink
	}
	// The export's compression checks at its end that nothing is missing.
	_, err := io.Copy(io.Discard, archive)
	return u.files, err
}

func (u *unpacker) addAll(entries *tar.Reader) error {
	for count := 0; max(count, len(u.files)) < maxEntries; count++ {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		err = u.add(header, entries)
		if isBadName(err) {
			u.noteLeftOut(header.Name, err)
		} else if err != nil {
			return err
		}
	}
	return fmt.Errorf("the conversation has more than %d files", maxEntries)
}

var errMisplaced = errors.New("no such entry belongs at that path")

// isBadName reports whether an entry cannot be on this disk under its name, which the other entries do not suffer from.
func isBadName(err error) bool {
	causes := []error{errMisplaced, fs.ErrExist, syscall.ENAMETOOLONG, syscall.EILSEQ}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

func (u *unpacker) noteLeftOut(name string, cause error) {
	if inner := errors.Unwrap(cause); inner != nil {
		cause = inner // This leaves out a path on this disk.
	}
	u.notes.addf("%q is left out: %v.", strings.TrimPrefix(name, WorkspaceDir+"/"), cause)
}

// placeOf returns where an entry of the archive goes, or "" if its name is not one that this system can take as it is.
func placeOf(name string) string {
	name = strings.TrimSuffix(name, "/")
	if _, err := filepath.Localize(strings.ToValidUTF8(name, "_")); err != nil || !snapshot.IsCleanPath(name) {
		return ""
	}
	inside, isWorkspace := strings.CutPrefix(name, WorkspaceDir+"/")
	if !isWorkspace {
		return name
	}
	if _, isInGitDir := cutAfterGit(inside); isInGitDir {
		return path.Join(agentsGitDir, inside)
	}
	return name
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	if !strings.HasPrefix(header.Name, WorkspaceDir+"/") && !strings.HasPrefix(header.Name, TranscriptDir+"/") {
		return nil // The notice says nothing that the caller does not know.
	}
	name := placeOf(header.Name)
	if name == WorkspaceDir || name == TranscriptDir {
		return nil
	}
	if err := u.makeFolderOf(name); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return u.makeFolder(name)
	case tar.TypeReg:
		return u.record(name, 0, u.addFile(name, header, content))
	case tar.TypeLink:
		// It becomes a copy, or else a later change to a plain file could reach a setting or one of git's files.
		target := placeOf(header.Linkname)
		if !u.files.isFile(target) {
			return errMisplaced
		}
		return u.record(name, 0, u.addCopy(name, target, header))
	case tar.TypeSymlink:
		if strings.HasPrefix(name, WorkspaceDir+"/") {
			u.links[name] = header.Linkname
			return nil
		}
	}
	return errMisplaced
}

func (u *unpacker) record(name string, kind fs.FileMode, err error) error {
	if err == nil {
		u.files[name] = kind
	}
	return err
}

// makeFolderOf makes the folders above a path that the archive has not had. For a .git that is set aside, it makes the work tree too.
func (u *unpacker) makeFolderOf(name string) error {
	if name == "" {
		return errMisplaced
	}
	if inside, isSetAside := strings.CutPrefix(name, agentsGitDir+"/"); isSetAside {
		gitDir, _ := cutAfterGit(inside)
		if err := u.makeFolder(path.Join(WorkspaceDir, path.Dir(gitDir))); err != nil {
			return err
		}
	}
	return u.makeFolder(path.Dir(name))
}

func (u *unpacker) makeFolder(name string) error {
	if u.files[name].IsDir() {
		return nil
	}
	if err := u.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	return u.record(name, fs.ModeDir, u.root.Mkdir(name, fs.ModePerm))
}

func (u *unpacker) addCopy(name, target string, header *tar.Header) error {
	original, err := u.root.Open(target)
	if err != nil {
		return err
	}
	defer original.Close()
	info, err := original.Stat()
	if err != nil {
		return err
	}
	return u.addFile(name, &tar.Header{Name: header.Name, Mode: header.Mode, ModTime: header.ModTime, Size: info.Size()}, original)
}

func (u *unpacker) addFile(name string, header *tar.Header, content io.Reader) error {
	if header.Size > u.room {
		return fmt.Errorf("the disk has no room for %q (%d MiB): choose another with --dir", header.Name, header.Size>>20)
	}
	u.room -= header.Size
	folder, err := u.openFolder(path.Dir(name))
	if err != nil {
		return err
	}
	mode := fs.FileMode(header.Mode).Perm() | 0o400
	file, err := folder.OpenFile(path.Base(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, mode)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(sparseWriter{file}, struct{ io.Reader }{content}, u.buffer)
	if err == nil && header.Size >= holeBytes {
		err = file.Truncate(header.Size)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return folder.Chtimes(path.Base(name), time.Time{}, header.ModTime)
}

func (u *unpacker) openFolder(name string) (*os.Root, error) {
	if u.folder != nil && u.folderName == name {
		return u.folder, nil
	}
	u.closeFolder()
	var err error
	u.folder, err = u.root.OpenRoot(name)
	u.folderName = name
	return u.folder, err
}

func (u *unpacker) closeFolder() {
	if u.folder != nil {
		_ = u.folder.Close() // It was only used to find files.
	}
}

// holeBytes is the shortest run of zeros that becomes a hole.
const holeBytes = 16 << 10

// sparseWriter passes over long runs of zeros, so that a sparse file stays sparse. The file has to be given its size afterwards.
type sparseWriter struct{ file *os.File }

func (w sparseWriter) Write(data []byte) (int, error) {
	if len(data) < holeBytes || len(bytes.TrimLeft(data, "\x00")) > 0 {
		return w.file.Write(data)
	}
	_, err := w.file.Seek(int64(len(data)), io.SeekCurrent)
	return len(data), err
}
