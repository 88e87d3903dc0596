package storage_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestAFolderKeepsTheNewestBackups(t *testing.T) {
	t.Parallel()
	r := newRig(t).Local()
	dir := testenv.Dir(t)
	r.Run(nil, "restore", "--check", dir).Want(t, 2, "has no backup")
	const (
		oldest     = "agentshim-20200101T000000Z.backup"
		older      = "agentshim-20200102T000000Z.backup"
		fromFuture = "agentshim-29990101T000000Z.backup"
		abandoned  = "agentshim-20200103T000000Z.backup.1.partial"
		inProgress = "agentshim-20200104T000000Z.backup.2.partial"
	)
	for _, name := range []string{oldest, older, abandoned, inProgress, "monday.backup"} {
		testenv.Write(t, filepath.Join(dir, name), "other")
	}
	testenv.Must(t, os.Chtimes(filepath.Join(dir, abandoned), time.Time{}, time.Now().Add(-2*time.Hour)))

	r.Run(nil, "backup", "--keep", "0", dir).Want(t, 2, "at least 1")
	r.Run(nil, "backup", "--keep", "1").Want(t, 2, "name a folder")
	r.Run(nil, "backup", "--keep", "1", dir).Want(t, 2, "nothing is stored")
	rig.Contains(t, rig.Shell(t, "ls", dir), oldest, older)

	r.Run(nil, "ask", "claude", "--context", "one", "[[note a]]").Want(t, 0)
	r.Run(nil, "backup", "--keep", "2", dir).Want(t, 0, "Backed up 1 conversations", dir+"/agentshim-20")
	rig.Contains(t, rig.Shell(t, "ls", dir), older, inProgress, "monday.backup")
	rig.Lacks(t, rig.Shell(t, "ls", dir), oldest, abandoned)
	r.Run(nil, "restore", "--check", dir).Want(t, 0, "The backup is whole")

	testenv.Write(t, filepath.Join(dir, fromFuture), "other")
	r.Run(nil, "backup", "--keep", "1", dir).Want(t, 0)
	rig.Lacks(t, rig.Shell(t, "ls", dir), older, fromFuture)
	r.Run(nil, "restore", "--check", dir).Want(t, 0, "The backup is whole")
}
