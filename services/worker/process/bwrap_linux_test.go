package process_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/services/worker/process"
)

// This test is in a package of its own, so that the helpers that other tests start need not initialize testenv.
func TestSlowAPlaceholderStaysWhileASandboxUsesIt(t *testing.T) {
	dir := filepath.Join(testenv.Dir(t), `a b\c`)
	testenv.Must(t, os.Mkdir(dir, 0o755))
	placeholder := filepath.Join(dir, "used")
	points := []process.MountPoint{{Path: placeholder}}

	other, err := process.Start(process.Spec{Path: "/bin/cat"})
	testenv.Must(t, err)
	defer other.Kill()
	endFirstTurn := other.WatchMountPoints(points)
	endSecondTurn := other.WatchMountPoints(points)

	sandbox, err := process.Start(process.Spec{
		Path:    testenv.Program(t, "bwrap"),
		Args:    []string{"--dev-bind", "/", "/", "--ro-bind", os.DevNull, placeholder, "/bin/sh", "-c", "echo ready; read line"},
		MaxLine: 100,
	})
	testenv.Must(t, err)
	defer sandbox.Kill()
	_, err = sandbox.Next(t.Context())
	testenv.Must(t, err)

	endFirstTurn(true)
	if _, err := os.Lstat(placeholder); err != nil {
		t.Errorf("the placeholder was removed while it was in use: %v", err)
	}
	sandbox.Kill()
	endSecondTurn(true)
	if _, err := os.Lstat(placeholder); err == nil {
		t.Error("the placeholder stayed after its sandbox had ended")
	}
}
