package workspace

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/changes"
)

// maxSurvivorWait is longer than a reaper takes to end the processes of a worker that has died.
const maxSurvivorWait = 5 * time.Second

// resumeTracking has a tracker measure an interrupted turn from where that began. One that has followed the turn still does.
func resumeTracking(ctx context.Context, j Job, tracker *changes.Tracker) error {
	if tracker.Begun() {
		return nil
	}
	hasChanges := j.Resumes.Changes != nil && len(j.Resumes.Changes.Files) > 0
	return tracker.Resume(ctx, j.diffOptions(), j.Resumes.Start, hasChanges)
}

// CheckUndisturbed fails if a turn that a crash has cut off cannot go on in the files as they are: one of its processes is
// still there, or a user's directory has another commit checked out. That directory cannot be put back to the turn's last step.
func (w *Workspace) CheckUndisturbed(ctx context.Context, j Job, checkpoint job.Checkpoint) error {
	deadline := time.Now().Add(maxSurvivorWait)
	for w.dir.hasSurvivors() {
		if time.Now().After(deadline) {
			return fmt.Errorf("some of its processes are still running in %s", w.Path())
		}
		time.Sleep(maxSurvivorWait / 50)
	}
	if w.isPrivate() || j.Resumes.Head == "" {
		return nil
	}
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return err
	}
	if tracker.Shadow.Head(ctx) != j.Resumes.Head {
		return fmt.Errorf("%s has another commit checked out now", w.userDir)
	}
	return nil
}

// hasSurvivors reports whether any process runs that a CLI has started with this directory as its home. Only Linux can tell.
func (d Dir) hasSurvivors() bool {
	environments, _ := filepath.Glob("/proc/[0-9]*/environ") // The pattern is sound.
	return d.pod == nil && slices.ContainsFunc(environments, func(file string) bool {
		environment, _ := os.ReadFile(file) // The process may have ended, or be somebody else's.
		return bytes.Contains(environment, []byte(job.TurnVariable+"=")) && bytes.Contains(environment, []byte("="+d.Home()))
	})
}
