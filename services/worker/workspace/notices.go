package workspace

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// maxLeftOut bounds the paths that a checkpoint names as not stored.
const maxLeftOut = 20

// missedPaths returns the paths that a scan has left out, and that an agent may miss. Those that did not fit come first.
func missedPaths(scan *snapshot.Scan) []string {
	others := slices.DeleteFunc(slices.Clone(scan.LeftOut), func(name string) bool {
		// Nobody needs to be told of a cache, which comes back by itself.
		return strings.Contains(path.Base(name), "cache") || slices.Contains(scan.Dropped, name)
	})
	return slices.Concat(scan.Dropped, others)
}

// noteDropped tells the caller of the ignored paths that did not fit, unless the last turn has left them out too.
func noteDropped(j Job, dropped, leftOutBefore []string) {
	dropped = firstN(dropped, maxLeftOut)
	if slices.ContainsFunc(dropped, func(name string) bool { return !slices.Contains(leftOutBefore, name) }) {
		j.notef("These paths, which git ignores, are too large to be stored with the workspace (SHIM_MAX_WORKSPACE_MB): %q. "+
			"They stay on this worker, and the agent will be told if it goes on without them.", dropped)
	}
}

// Notices returns sentences on what a restore could not bring back, which the agent has yet to be told.
func (w *Workspace) Notices() []string { return w.notices }

// ForgetNotices is called once the agent has been told.
func (w *Workspace) ForgetNotices() { w.notices = nil }

// tellBoth gives a sentence to the job's caller and to the agent.
func (w *Workspace) tellBoth(j Job, sentence string) {
	j.Note(sentence)
	w.notices = append(w.notices, sentence)
}

// noticeMissing adds notices of the paths that the checkpoint names as not stored and that are not here, and of those that have moved.
func (w *Workspace) noticeMissing(checkpoint job.Checkpoint) {
	if missing := missingPaths(w.dir.Work(), checkpoint.LeftOut); len(missing) > 0 {
		w.notices = append(w.notices, fmt.Sprintf("The workspace was restored from storage without these folders, "+
			"which can be rebuilt: %q. Rebuild them if you need them.", missing))
	}
	if checkpoint.Attachments.Head != nil {
		w.notices = append(w.notices, fmt.Sprintf("The files that were attached earlier now lie under %s.", w.attachments.path()))
	}
	if missing := missingPaths(w.dir.Home(), checkpoint.HomeLeftOut); len(missing) > 0 && w.home != nil {
		w.notices = append(w.notices, fmt.Sprintf(
			"Your home directory was restored from storage without these paths: %q. Make them again if you need them.", missing))
	}
}

// missingPaths returns those of paths that do not exist under root.
func missingPaths(root string, paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		_, err := os.Lstat(filepath.Join(root, name))
		return err == nil
	})
}
