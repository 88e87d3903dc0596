package sandbox

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/redact"
)

const (
	// maxMaskedBytes is how much of a file of settings is looked at and shown.
	maxMaskedBytes = 4 << 20
	// guardInterval is how often a Guard looks if the system has no inotify to spare.
	guardInterval = 20 * time.Millisecond
)

// Guard keeps a View's Protect and Forbid. It has to stay on watch, because a protected file loses its mount when a program
// outside replaces it, as the user's own `git config` does.
type Guard struct {
	view   View
	refuse func(Refusal)

	mu sync.Mutex
	// placeholders are the protected paths that the guard has made.
	placeholders []string
	stopped      bool
}

// StartGuard must follow View.Mount. The guard calls refuse for each forbidden file that it deletes.
func StartGuard(view View, refuse func(Refusal)) (*Guard, error) {
	g := &Guard{view: view, refuse: refuse}
	wait := watchFolders(view)
	if err := g.check(); err != nil {
		g.Stop()
		return nil, err
	}
	go func() {
		for {
			wait()
			_ = g.check() // a file that is being replaced is protected at its next change
		}
	}()
	return g, nil
}

// watchFolders returns a function that blocks until a protected or forbidden path may have been made, replaced or deleted.
func watchFolders(view View) (wait func()) {
	poll := func() { time.Sleep(guardInterval) }
	paths := slices.Clone(view.Forbid)
	for _, protected := range view.Protect {
		paths = append(paths, protected.Path)
	}
	if len(paths) == 0 {
		return func() { select {} }
	}
	watcher, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return poll
	}
	var names [][]byte
	for _, path := range paths {
		names = append(names, []byte(filepath.Base(path)+"\x00"))
		_, err := unix.InotifyAddWatch(watcher, filepath.Dir(path), unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_DELETE)
		if errors.Is(err, unix.ENOSPC) {
			return poll
		}
	}
	events := os.NewFile(uintptr(watcher), "inotify")
	buffer := make([]byte, 64<<10)
	return func() {
		for {
			size, err := events.Read(buffer)
			if err != nil {
				poll()
				return
			}
			// Each event ends with its file's name. After a flood, some may have been dropped.
			isFlood := size > len(buffer)/2
			if isFlood || slices.ContainsFunc(names, func(name []byte) bool { return bytes.Contains(buffer[:size], name) }) {
				return
			}
		}
	}
}

// Check deletes the forbidden files that exist now.
func (g *Guard) Check() { _ = g.check() } // the watch tries again

func (g *Guard) check() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		return nil
	}
	for _, path := range g.view.Forbid {
		if _, err := os.Lstat(path); err == nil && disk.RemoveAll(path) == nil {
			g.refuse(Refusal{Action: Write, Subject: path, IsFinal: true})
		}
	}
	var errs []error
	for _, protected := range g.view.Protect {
		errs = append(errs, g.protect(protected))
		if protected.Mask {
			errs = append(errs, mask(protected.Path))
		}
	}
	return errors.Join(errs...)
}

// protect does nothing to a path that is read-only already.
func (g *Guard) protect(protected Protected) error {
	path := protected.Path
	if IsReadOnly(path) {
		return nil
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if makePlaceholder(protected) != nil {
			return nil // a command could not make it either
		}
		g.placeholders = append(g.placeholders, path)
	}
	if err := mountOnItself(path); err != nil {
		return err
	}
	// A writable path inside has a mount of its own, and stays so.
	return setAttributes(path, 0, unix.MOUNT_ATTR_RDONLY)
}

func makePlaceholder(protected Protected) error {
	if protected.IsDir {
		return os.Mkdir(protected.Path, 0o777)
	}
	return unix.Mknod(protected.Path, unix.S_IFREG|0o666, 0)
}

// mask does nothing to a file that shows no credentials. It reads through the view, so a link cannot bring out what is hidden.
func mask(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil // a command cannot open it either
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxMaskedBytes)) // a folder has none
	masked := redact.Credentials(string(content))
	if masked == string(content) {
		return nil
	}
	return coverFile(path, masked, 0o600)
}

// Stop makes a last check and removes the placeholders that are still empty. No command may be running.
func (g *Guard) Stop() {
	g.Check()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopped = true
	for _, path := range g.placeholders {
		_ = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if info, err := os.Lstat(path); err == nil && (info.IsDir() || info.Size() == 0) {
			_ = os.Remove(path) // this fails for a folder that the user has filled, as it should
		}
	}
}

// IsReadOnly reports whether a path lies on a read-only mount, or would if it were made.
func IsReadOnly(path string) bool {
	var fileSystem unix.Statfs_t
	for unix.Statfs(path, &fileSystem) != nil && path != "/" {
		path = filepath.Dir(path)
	}
	return fileSystem.Flags&unix.ST_RDONLY != 0
}
