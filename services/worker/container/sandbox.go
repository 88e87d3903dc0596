package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// Sandbox is the container that agents run in. One conversation's directory is its resident: the files of that one are in the
// shared Folders, and those of all others are parked in their own directories, out of its sight. Moving them is a rename for
// each entry at the top of a folder. It is safe for concurrent use.
type Sandbox struct {
	*Client
	exclusive
	tools   *Client
	folders Folders

	// moving guards the shared folders and the fields below.
	moving sync.Mutex
	// resident is the path of a conversation's directory, or "". It may be read without the mutex.
	resident atomic.Value
	// workKnownOn is the connection on which the workspace was found to be as isReadOnly says. A new container has new mounts.
	workKnownOn *connection
	isReadOnly  bool
}

func newSandbox(agents, tools *Client) *Sandbox {
	s := &Sandbox{Client: agents, tools: tools, folders: agents.endpoint.Folders}
	s.resident.Store("")
	return s
}

// residentLink names the resident on disk, from before the first of its files is moved in until the last has been moved out.
func (s *Sandbox) residentLink() string { return filepath.Join(s.folders.Data, "resident") }

// IsResident reports whether the shared folders have that directory's files.
func (s *Sandbox) IsResident(dir string) bool { return s.resident.Load() == dir }

// Hold takes the sandbox for a directory until Release, and makes that the resident. If it was not, the last one's processes
// are killed first. After an error, the caller must still call Release.
func (s *Sandbox) Hold(ctx context.Context, dir string) error {
	if err := s.claim(ctx, dir); err != nil {
		return err
	}
	if err := s.awaitRestart(ctx); err != nil {
		return err
	}
	if err := s.tools.awaitRestart(ctx); err != nil {
		return err
	}
	s.moving.Lock()
	defer s.moving.Unlock()
	if s.IsResident(dir) {
		return nil
	}
	if err := s.moveIn(ctx, dir); err != nil {
		return job.AsError(fmt.Errorf("the sandbox cannot be made ready: %w", err), job.WorkspaceError)
	}
	return nil
}

func (s *Sandbox) moveIn(ctx context.Context, dir string) error {
	if err := s.empty(ctx); err != nil {
		return err
	}
	if err := s.park(); err != nil {
		return err
	}
	if err := os.Symlink(dir, s.residentLink()); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, privateMode); err != nil {
		return err
	}
	for _, shared := range s.folders.ofConversation() {
		if err := moveEntries(parked(dir, shared), shared); err != nil {
			return err
		}
	}
	s.resident.Store(dir)
	return nil
}

// parked returns where a directory keeps what it has in a shared folder.
func parked(dir, shared string) string { return filepath.Join(dir, filepath.Base(shared)) }

// park moves the resident's files back to its directory. It goes by the link, and so also finishes what a crash has cut short.
func (s *Sandbox) park() error {
	s.resident.Store("")
	dir, err := os.Readlink(s.residentLink())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, shared := range s.folders.ofConversation() {
		if err := os.MkdirAll(shared, privateMode); err != nil {
			return err
		}
		if dir != "" {
			if err := moveEntries(shared, parked(dir, shared)); err != nil {
				return err
			}
		}
		if err := wipe(shared, privateMode); err != nil {
			return err
		}
	}
	return os.RemoveAll(s.residentLink())
}

// empty kills all processes, and deletes all that they have left outside the conversation's folders. If the container cannot be
// emptied it is replaced, and empty waits for that. It must be called with moving held.
func (s *Sandbox) empty(ctx context.Context) error {
	err := s.tryEmpty()
	if err == nil {
		return nil
	}
	if err := s.awaitReplacement(ctx); err != nil {
		return err
	}
	return s.tryEmpty()
}

func (s *Sandbox) tryEmpty() error {
	current, err := s.connection()
	s.workKnownOn = current
	if err != nil {
		return err
	}
	state, err := call[State](current.calls, "Empty", None{})
	if err != nil {
		return err
	}
	s.isReadOnly = !state.CanWriteWork
	if err := wipe(s.folders.unusedWork(), privateMode); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return wipe(s.folders.Temp(), tempMode)
}

// awaitReplacement has the container of the last connection end, and waits for the next.
func (s *Sandbox) awaitReplacement(ctx context.Context) error {
	if last := s.workKnownOn; last != nil {
		s.workKnownOn = nil
		_, _ = call[None](last.calls, "Replace", "the worker has asked for a new container") // It may have ended already.
		select {
		case <-last.lost:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return s.awaitRestart(ctx)
}

// Remove deletes a directory with all its files, wherever they are. If it has the sandbox, it stays the resident.
func (s *Sandbox) Remove(dir string) error {
	if err := s.moveOut(dir); err != nil {
		return err
	}
	if err := disk.RemoveAll(dir); err != nil || !s.isHeldBy(dir) {
		return err
	}
	s.moving.Lock()
	defer s.moving.Unlock()
	if s.resident.Load() != "" {
		return nil // Its holder is about to call Hold.
	}
	if err := errors.Join(os.MkdirAll(dir, privateMode), os.Symlink(dir, s.residentLink())); err != nil {
		return err
	}
	s.resident.Store(dir)
	return nil
}

func (s *Sandbox) moveOut(dir string) error {
	s.moving.Lock()
	defer s.moving.Unlock()
	if linked, _ := os.Readlink(s.residentLink()); linked != dir {
		return nil
	}
	_ = s.tryEmpty() // A container that is away has no processes, and the next Hold empties it in any case.
	return s.park()
}
