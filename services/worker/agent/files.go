package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/agentshim/agentshim/pkg/disk"
)

// An agent can write to its home and its workspace, so it may have put a link or a pipe in place of
// any file there. The functions in this file follow no link out of those folders, and wait on no pipe.

// WriteFile replaces a file in Home, and makes the folders above it.
func (l Launch) WriteFile(name string, data []byte) error {
	return l.replace(name, func(home *os.Root) error { return home.WriteFile(name, data, 0o600) })
}

// WriteProgram puts a script in a folder of its own in Temp, before any command has run. It returns the script's path.
func (l Launch) WriteProgram(name string, script []byte) (string, error) {
	program := filepath.Join(l.Temp, "bin", name)
	if err := os.MkdirAll(filepath.Dir(program), 0o700); err != nil {
		return "", err
	}
	// A process that is started while the file is open would hold it open, and the script could then not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return program, os.WriteFile(program, script, 0o700)
}

// Link makes a name in Home stand for one of the user's files, so that the CLI reads and changes the original.
func (l Launch) Link(name, target string) error {
	return l.replace(name, func(home *os.Root) error {
		if runtime.GOOS == "windows" { // A symbolic link needs a privilege there.
			return os.Link(target, filepath.Join(l.Home, name))
		}
		return home.Symlink(target, name)
	})
}

// Remove deletes a file or a folder in Home, if it is there.
func (l Launch) Remove(name string) error {
	return l.replace(name, func(*os.Root) error { return nil })
}

func (l Launch) replace(name string, create func(*os.Root) error) error {
	home, err := os.OpenRoot(l.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := errors.Join(disk.MakeFolder(home, path.Dir(name)), home.RemoveAll(name)); err != nil {
		return err
	}
	return create(home)
}

// ReadRegular reads up to limit bytes of a file. It fails at once if that is not a regular file.
func ReadRegular(root *os.Root, name string, limit int64) ([]byte, error) {
	file, err := disk.OpenToRead(root, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, fs.ErrInvalid
	}
	return io.ReadAll(io.LimitReader(file, limit))
}

// ReadEnd returns up to size bytes from the end of a regular file in a folder, or nil if it cannot be read.
func ReadEnd(dir, name string, size int64) []byte {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	file, err := disk.OpenToRead(root, name)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	end, _ := io.ReadAll(io.NewSectionReader(file, max(info.Size()-size, 0), size)) // What was read before an error counts.
	return end
}

// IsDir reports whether there is a folder at path.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Exists reports whether there is a file at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
