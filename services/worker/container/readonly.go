package container

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// The sandbox can write the workspace because a writable mount lies on that one folder of a read-only mount. A mount follows
// its folder through a rename. So the worker makes the workspace read-only by renaming that folder, and putting a new one in
// its place. The workspace keeps its path, and nobody needs a privilege.

// SetReadOnly says whether the resident's processes may write its workspace. A change kills them, and moves the workspace's
// files, which nothing else may be using. The caller must hold the sandbox.
func (s *Sandbox) SetReadOnly(ctx context.Context, readOnly bool) error {
	s.moving.Lock()
	defer s.moving.Unlock()
	if s.isKnownToBe(readOnly) {
		return nil
	}
	if err := s.setReadOnly(ctx, readOnly); err != nil {
		return job.AsError(fmt.Errorf("the sandbox's workspace cannot be given the turn's permission: %w", err), job.WorkspaceError)
	}
	return nil
}

func (s *Sandbox) setReadOnly(ctx context.Context, readOnly bool) error {
	if err := s.empty(ctx); err != nil || s.isReadOnly == readOnly {
		return err
	}
	if err := s.swapWork(readOnly); err != nil {
		return err
	}
	if err := s.empty(ctx); err != nil || s.isReadOnly == readOnly {
		return err
	}
	if readOnly {
		return errors.New("this container runtime keeps it writable: use another runtime for turns that may only read")
	}
	// A runtime with a kernel of its own may have dropped the mount. A new container has it again.
	if err := s.awaitReplacement(ctx); err != nil {
		return err
	}
	return s.empty(ctx)
}

// swapWork gives the workspace's path to the other folder. The files wait in the resident's directory, where a crash loses none.
func (s *Sandbox) swapWork(readOnly bool) error {
	dir, _ := s.resident.Load().(string)
	if dir == "" {
		return errors.New("no conversation is in the sandbox")
	}
	work := s.folders.Work()
	unused := s.folders.unusedWork()
	s.resident.Store("") // After an error, the next Hold puts the files together again.
	if err := moveEntries(work, parked(dir, work)); err != nil {
		return err
	}
	var err error
	if readOnly {
		err = errors.Join(disk.RemoveAll(unused), os.Rename(work, unused))
	} else if _, statErr := os.Stat(unused); statErr == nil {
		err = errors.Join(os.Remove(work), os.Rename(unused, work))
	}
	if err != nil {
		return err
	}
	if err := moveEntries(parked(dir, work), work); err != nil {
		return err
	}
	s.resident.Store(dir)
	return nil
}

// BeginLaunch empties the sandbox for a CLI or a set-up command, which then has it to itself. It fails unless the workspace is
// as readOnly says. The caller must hold the sandbox.
func (s *Sandbox) BeginLaunch(ctx context.Context, readOnly bool) error {
	s.moving.Lock()
	defer s.moving.Unlock()
	if err := s.empty(ctx); err != nil {
		return err
	}
	if s.isReadOnly != readOnly {
		return job.Errorf(job.AgentUnavailable, "the worker's sandbox container was restarted as the turn began: send it again")
	}
	return nil
}

// JoinLaunch is BeginLaunch for a command that runs beside the CLI, and so kills and deletes nothing.
func (s *Sandbox) JoinLaunch(readOnly bool) error {
	s.moving.Lock()
	defer s.moving.Unlock()
	if !s.isKnownToBe(readOnly) {
		return job.Errorf(job.AgentUnavailable, "the worker's sandbox container was restarted during the turn: send it again")
	}
	return nil
}

// isKnownToBe reports whether the running container's workspace has been found to be as readOnly says.
// It must be called with moving held.
func (s *Sandbox) isKnownToBe(readOnly bool) bool {
	current, err := s.connection()
	return err == nil && current == s.workKnownOn && s.isReadOnly == readOnly
}
