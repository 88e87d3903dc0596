package process

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

func newSpawner(dir string) *Spawner {
	return &Spawner{Rules: &sandbox.Rules{Version: sandbox.Version(&config.Settings{}), Write: []string{dir}}}
}

func shell(dir, script string) Spec {
	return Spec{Path: "/bin/sh", Args: []string{"-c", script}, Dir: dir, Env: []string{"PATH=/usr/bin:/bin"}}
}

func TestASpawnersProgramsAreConfinedAndGetTheirOwnInputAndOutcome(t *testing.T) {
	dir := testenv.Dir(t)
	outside := testenv.Dir(t)
	testenv.Write(t, outside+"/secret", "secret")
	spawner := newSpawner(dir)
	var running sync.WaitGroup
	for code := range 8 {
		running.Go(func() {
			var stdout, stderr strings.Builder
			input := strings.Repeat("input", 100_000*code)
			script := "cat; cat " + outside + "/secret; grep CapEff /proc/self/status; exit " + string(rune('0'+code))
			err := spawner.Run(t.Context(), shell(dir, script), strings.NewReader(input), &stdout, &stderr)
			if max(ExitCode(err), 0) != code || stdout.String() != input+"CapEff:\t0000000000000000\n" {
				t.Errorf("program %d gave %v and %.50q", code, err, strings.TrimPrefix(stdout.String(), input))
			}
			if !strings.Contains(stderr.String(), "Permission denied") {
				t.Errorf("program %d said %q", code, stderr.String())
			}
		})
	}
	running.Wait()
	err := spawner.Run(t.Context(), Spec{Path: "/not-installed"}, nil, io.Discard, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "no such file") {
		t.Errorf("a missing program gave %v", err)
	}
}

// firstLine passes on what is written to it.
type firstLine chan string

func (f firstLine) Write(line []byte) (int, error) {
	f <- string(line)
	return len(line), nil
}

func TestACancelledProgramAndAnIdleSpawnerLeaveNoProcess(t *testing.T) {
	dir := testenv.Dir(t)
	spawner := newSpawner(dir)
	for range 2 { // the second time, with a new process
		ctx, cancel := context.WithCancel(t.Context())
		said := make(firstLine, 1)
		done := make(chan error)
		go func() {
			done <- spawner.Run(ctx, shell(dir, "sleep 60 & echo $PPID $$ $!; wait"), nil, said, io.Discard)
		}()
		pids := strings.Fields(<-said)
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled program gave %v", err)
		}
		for _, pid := range pids {
			testenv.Eventually(t, 20*time.Second, "the process has gone", func() bool {
				_, err := os.Stat("/proc/" + pid)
				return errors.Is(err, syscall.ENOENT)
			})
		}
	}
}
