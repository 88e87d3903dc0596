package process

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"
)

// childVariable makes the test binary act as a badly behaved CLI.
const childVariable = "PROCESS_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		misbehave()
	}
	// As a worker does, adopt what a killed reaper leaves behind.
	if err := adoptOrphans(); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// misbehave ignores SIGTERM, and starts a command in a session of its own that inherits its stdout.
// It prints both process IDs, echoes its input, and does not exit when that ends.
func misbehave() {
	signal.Ignore(syscall.SIGTERM)
	attributes := &syscall.ProcAttr{Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true}}
	command, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", "exec sleep 60"}, attributes)
	if err != nil {
		panic(err)
	}
	fmt.Println(os.Getpid(), command)
	_, _ = io.Copy(os.Stdout, os.Stdin)
	_, _, _ = wait(command)
	syscall.Exit(0)
}

func badChild(t *testing.T) Spec {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	return Spec{Path: self, Env: []string{childVariable + "=1"}, MaxLine: 1 << 20}
}

func shell(script string) Spec {
	return Spec{Path: "/bin/sh", Args: []string{"-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}, MaxLine: 1 << 20}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parsePIDs(t *testing.T, line string) []int {
	t.Helper()
	var pids []int
	for _, field := range strings.Fields(line) {
		pid, err := strconv.Atoi(field)
		if err != nil {
			t.Fatalf("got %q, want process IDs", line)
		}
		pids = append(pids, pid)
	}
	return pids
}

// exists is also true for a zombie.
func exists(pid int) bool { return syscall.Kill(pid, 0) == nil }

func wantGone(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		if exists(pid) {
			t.Errorf("process %d of %v is still there", pid, pids)
		}
	}
}
