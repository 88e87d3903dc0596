package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// newSpawner retires the helper when the test ends, so that the leak check need not wait for the idle timer.
func newSpawner(t *testing.T, rules sandbox.Rules) *Spawner {
	spawner := &Spawner{Rules: &rules}
	t.Cleanup(func() {
		spawner.mu.Lock()
		socket := spawner.socket
		spawner.mu.Unlock()
		spawner.retire(socket)
	})
	return spawner
}

func TestASpawnersProgramsHaveNoCapabilitiesAndTheirOwnStreams(t *testing.T) {
	t.Parallel()
	spawner := newSpawner(t, sandbox.Rules{})
	var running sync.WaitGroup
	for code := range 4 {
		running.Go(func() {
			var stdout, stderr strings.Builder
			input := strings.Repeat("input", 30_000*code)
			spec := shell(fmt.Sprintf("cat; grep CapEff /proc/self/status >&2; exit %d", code))
			err := spawner.Run(t.Context(), spec, strings.NewReader(input), &stdout, &stderr)
			if max(ExitCode(err), 0) != code || stdout.String() != input {
				t.Errorf("program %d gave %v and %d of %d bytes", code, err, stdout.Len(), len(input))
			}
			if stderr.String() != "CapEff:\t0000000000000000\n" {
				t.Errorf("program %d has the capabilities %q", code, stderr.String())
			}
		})
	}
	running.Wait()
	err := spawner.Run(t.Context(), Spec{Path: "/not-installed"}, nil, io.Discard, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "no such file") {
		t.Errorf("a missing program gave %v", err)
	}
}

// cancelOnWrite keeps what a program prints, and then cancels it.
type cancelOnWrite struct {
	cancel  context.CancelFunc
	written string
}

func (c *cancelOnWrite) Write(data []byte) (int, error) {
	c.written += string(data)
	c.cancel()
	return len(data), nil
}

func TestACancelledRunLeavesNoZombie(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stdout := &cancelOnWrite{cancel: cancel}
	if Run(ctx, shell("sleep 60 & echo $$ $!; wait"), nil, stdout, io.Discard) == nil {
		t.Fatal("the run was not cancelled")
	}
	wantGone(t, parsePIDs(t, stdout.written))
}

func TestACancelledProgramAndAnIdleSpawnerLeaveNoProcess(t *testing.T) {
	t.Parallel()
	spawner := newSpawner(t, sandbox.Rules{})
	for range 2 { // the second run needs a new helper
		ctx, cancel := context.WithCancel(t.Context())
		stdout := &cancelOnWrite{cancel: cancel}
		err := spawner.Run(ctx, shell("sleep 60 & echo $PPID $$ $!; wait"), nil, stdout, io.Discard)
		if !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled program gave %v", err)
		}
		pids := parsePIDs(t, stdout.written)
		awaitExit(t, pids[0])
		wantGone(t, pids[1:])
	}
}

// awaitExit returns when a child has exited, and leaves it to its owner to collect it.
func awaitExit(t *testing.T, child int) {
	t.Helper()
	for {
		err := unix.Waitid(unix.P_PID, child, &unix.Siginfo{}, unix.WEXITED|unix.WNOWAIT, nil)
		if err == nil || errors.Is(err, unix.ECHILD) {
			return
		}
		if !errors.Is(err, unix.EINTR) {
			t.Fatal(err)
		}
	}
}

// This test needs a kernel with Landlock, and under root it surveys all of /usr.
func TestSlowAConfinedProgramReachesOnlyItsOwnFolder(t *testing.T) {
	inside := config.RealPath(t.TempDir())
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte("secret"), 0o600))
	rules := sandbox.Rules{Version: sandbox.Version(&config.Settings{}), Write: []string{inside}}

	var stdout strings.Builder
	spec := shell("echo own > file && cat file; cat " + secret + " || echo unreadable")
	spec.Dir = inside
	must(t, newSpawner(t, rules).Run(t.Context(), spec, nil, &stdout, io.Discard))
	if want := "own\nunreadable\n"; stdout.String() != want {
		t.Errorf("a spawner's program printed %q, want %q", stdout.String(), want)
	}

	// Only a reaper has a seccomp supervisor, which confines chmod.
	spec.Args[1] += "; chmod 700 file && echo changed; chmod 644 " + secret + " || echo unchanged"
	spec.Confine = &rules
	got, err := Output(t.Context(), spec)
	if want := "own\nunreadable\nchanged\nunchanged\n"; err != nil || got != want {
		t.Errorf("a reaper's program printed %q and failed with %v, want %q", got, err, want)
	}
}

func TestASpawnerPassesOnArgumentsThatAreNotUTF8(t *testing.T) {
	t.Parallel()
	var stdout strings.Builder
	must(t, newSpawner(t, sandbox.Rules{}).Run(t.Context(), shell("printf %s caf\xe9"), nil, &stdout, io.Discard))
	if stdout.String() != "caf\xe9" {
		t.Errorf("the program got %q", stdout.String())
	}
}
