package storage_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestARestoreKeepsNoBlobOfAConversationThatBeganDuringTheBackup(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	folder := testenv.Dir(t)
	inFolder := rig.Env{"SHIM_BLOB_URL": "file://" + folder}
	talk := r.Serve(inFolder).Client().Talk("claude")
	talk.Say("[[note a]]")
	// To a backup, such a conversation is a chunk without a record.
	stray := filepath.Join("agentshim-chunks", broker.TranscriptOwner(job.NewToken()), "series-0")
	testenv.Write(t, filepath.Join(folder, stray), "a transcript")
	file := filepath.Join(testenv.Dir(t), "backup")
	r.Run(inFolder, "backup", file).Want(t, 0)

	otherFolder := testenv.Dir(t)
	elsewhere := rig.Env{"SHIM_DATA_DIR": testenv.Dir(t), "SHIM_BLOB_URL": "file://" + otherFolder}
	isRestored := func() bool {
		_, err := os.Stat(filepath.Join(otherFolder, stray))
		return err == nil
	}
	r.Run(elsewhere, "restore", file).Want(t, 0)
	rig.Equal(t, isRestored(), true)
	service := r.Serve(elsewhere)
	testenv.Eventually(t, patience, "the chunk is deleted", func() bool { return !isRestored() })
	talk.Via(service.Client()).Recalls("a")
}
