package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/agentshim/agentshim/pkg/disk"
)

// An agent can write to its home and its workspace, so it may have put a link or a pipe in place of
// any file there. The functions in this file follow no link out of those folders, and wait on no pipe.

// WriteFile replaces a file in Home, and makes the folders above it.
func (l Launch) WriteFile(name string, data []byte) error {
	return l.replace(name, func(home *os.Root) error { return home.WriteFile(name, data, 0o600) })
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

// WorkspaceInstructions returns the instructions in a file of the workspace, under a heading, for
// a CLI that would not read it itself. It returns "" if there is no such file inside the workspace.
func (l Launch) WorkspaceInstructions(name string) string {
	const maxBytes = 1 << 20
	workspace, err := os.OpenRoot(l.Dir)
	if err != nil {
		return ""
	}
	defer workspace.Close()
	text, err := ReadRegular(workspace, name, maxBytes)
	if err != nil {
		return ""
	}
	return "\n\n# The project's instructions, from " + name + "\n\n" + strings.TrimPrefix(string(text), "\ufeff")
}

// FolderInstructions returns the instructions of each repository in Folders: those in the first of the named files that it has.
// A CLI reads them by itself only when it is started in that folder.
func (l Launch) FolderInstructions(names ...string) string {
	var all strings.Builder
	for _, folder := range l.Folders {
		for _, name := range names {
			if text := l.WorkspaceInstructions(path.Join(folder, name)); text != "" {
				all.WriteString(text)
				break
			}
		}
	}
	return all.String()
}

// ReadRegular reads up to limit bytes of a file. It fails at once if that is not a regular file.
func ReadRegular(root *os.Root, name string, limit int64) ([]byte, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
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

// Exists reports whether there is a file at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
