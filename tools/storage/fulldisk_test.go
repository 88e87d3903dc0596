package storage_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestAFullFolderFailsSavesButNotResets(t *testing.T) {
	t.Parallel()
	disk := testenv.NewSmallDisk(t, 8)
	service := newRig(t).Serve(rig.Env{"SHIM_BLOB_URL": "file://" + disk.Dir + "/blobs"})
	client := service.Client()
	kept := client.Talk("claude")
	unwanted := client.Talk("claude")
	kept.Say("[[note a]]")
	unwanted.Say("[[note b]]")
	owners := func() int {
		entries, err := os.ReadDir(filepath.Join(disk.Dir, "blobs", "agentshim-chunks"))
		testenv.Must(t, err)
		return len(entries)
	}
	before := owners()

	disk.Fill()
	turn := kept.Send("[[note c]]")
	turn.Want(t, "completed", "store_error")
	rig.Contains(t, turn.RawError, "it is full")
	service.WaitReady()
	rig.Equal(t, client.Call("reset_session", unwanted.Args).IsError, false)
	testenv.Eventually(t, patience, "its blobs are deleted", func() bool { return owners() < before })
	disk.Free()
	kept.Recalls("a, c")
}

func TestABackupThatDoesNotFitLeavesTheLastOneWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Serve().Client().Talk("claude").Say("[[note a]]")
	disk := testenv.NewSmallDisk(t, 1)
	file := filepath.Join(disk.Dir, "backup")
	r.Run(nil, "backup", file).Want(t, 0)
	disk.Fill()

	r.Run(nil, "backup", file).Want(t, 2, "no backup was made", "no space left")
	r.Run(nil, "restore", "--check", file).Want(t, 0)
	rig.Equal(t, rig.Shell(t, "ls", disk.Dir), "backup\nfiller\n")
	r.Run(nil, "backup").Want(t, 0)
}
