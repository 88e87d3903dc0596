package adapters_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// This follows docs/storage.md, from the released binary to this one on another machine.
func TestSlowAConversationInAUsersFolderIsRestoredElsewhere(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		r.UncheckedUsage() // the released binary does not count all usage
		project := filepath.Join(withWorkdir(r), "project")
		testenv.Commit(t, project, map[string]string{"file": "mine\n"})
		old := r.Serve(r.Released(), r.PreviousCLIs())
		talk := old.Client().Talk(agent, full)
		talk.Say("[[note a]]", rig.Args{"working_directory": project})
		old.Stop()

		restored := testenv.Dir(t)
		rig.Shell(t, "cp", "-a", filepath.Join(old.DataDir, "state"), restored)
		old.LoseDisk()
		talk = talk.Via(r.Serve(rig.Env{"SHIM_DATA_DIR": restored}).Client())
		talk.Say("[[note b]]")
		testenv.Must(t, os.Rename(project, project+"-moved"))
		moved := talk.Say("[[note c]] [[shell echo more >> file]]", rig.Args{"working_directory": project + "-moved"})
		rig.Equal(t, moved.ChangedFiles, []string{"file"})
		talk.Recalls("a, b, c")
	})
}
