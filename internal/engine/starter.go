package engine

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
)

// ExitLocked is the exit code of an engine that found the data folder locked by another.
const ExitLocked = 75

// maxLogBytes is the size past which the log is emptied at the next start.
const maxLogBytes = 4 << 20

// starter starts engine processes for one client. If several clients start one at once, the store's lock lets only one stay.
type starter struct {
	settings *config.Settings

	mu sync.Mutex
	// exited receives a value when the last process started exits: an error if it failed to start, and otherwise nil.
	exited <-chan error
}

// start starts an engine, unless the last one that it started is still alive. If that one failed to start, it returns why.
func (s *starter) start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exited != nil {
		select {
		case err := <-s.exited:
			s.exited = nil
			if err != nil {
				return err
			}
		default:
			return nil
		}
	}
	exited, err := spawn(s.settings)
	s.exited = exited
	return err
}

// spawn runs this binary as an engine. The channel is that of starter.exited.
func spawn(settings *config.Settings) (<-chan error, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	log, logStart, err := openLog(settings)
	if err != nil {
		return nil, fmt.Errorf("%w: set SHIM_DATA_DIR to a folder that you can write", err)
	}
	defer log.Close()
	cmd := &exec.Cmd{
		Path:   program,
		Args:   []string{"agentshim", "engine", "run"},
		Env:    engineEnvironment(settings),
		Dir:    settings.DataDir,
		Stdout: log,
		Stderr: log,
	}
	if err := startDetached(cmd); err != nil {
		return nil, fmt.Errorf("start the engine: %w", err)
	}
	startedAt := time.Now()
	exited := make(chan error, 1)
	go func() {
		_ = cmd.Wait() // The exit code says all that we need.
		code := cmd.ProcessState.ExitCode()
		if code > 0 && code != ExitLocked && time.Since(startedAt) <= startTimeout {
			exited <- fmt.Errorf("the engine did not start: %s", readFrom(log.Name(), logStart))
		} else {
			exited <- nil
		}
	}()
	return exited, nil
}

// openLog opens the log for appending, and returns the offset at which the new lines will begin.
func openLog(settings *config.Settings) (*os.File, int64, error) {
	if err := os.MkdirAll(settings.StateDir(), 0o700); err != nil {
		return nil, 0, err
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	var size int64
	if info, err := os.Stat(logFile(settings)); err == nil {
		size = info.Size()
	}
	if size > maxLogBytes {
		flags |= os.O_TRUNC
		size = 0
	}
	log, err := os.OpenFile(logFile(settings), flags, 0o600)
	return log, size, err
}

// readFrom returns the text of a file from an offset on, or nothing if it cannot be read.
func readFrom(file string, offset int64) []byte {
	text, err := os.ReadFile(file)
	if err != nil || offset > int64(len(text)) {
		return nil
	}
	return bytes.TrimSpace(text[offset:])
}

// engineEnvironment returns the engine's own environment. The engine serves all of the user's clients, so it does not inherit
// the keys or the PATH of the one that happens to start it.
func engineEnvironment(settings *config.Settings) []string {
	// These three are given as absolute paths, because the engine has another working directory.
	env := []string{"SHIM_DATA_DIR=" + settings.DataDir, "SHIM_STATE_FILE=" + settings.StateFile, "SHIM_AGENTS_FILE=" + settings.AgentsFile}
	for name, value := range settings.Env {
		if isInherited(settings, name) {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func isInherited(settings *config.Settings, name string) bool {
	switch {
	case slices.Contains([]string{"SHIM_DATA_DIR", "SHIM_STATE_FILE", "SHIM_AGENTS_FILE"}, name):
		return false
	case slices.Contains([]string{"SHIM_LISTEN", "SHIM_METRICS_LISTEN", "SHIM_CALLERS_FILE"}, name), strings.HasPrefix(name, "SHIM_OIDC_"):
		return false // The engine has no network address, and no caller but the owner.
	case strings.HasPrefix(name, "SHIM_BLOB_"):
		return true // These secrets are the engine's own, and not a client's.
	case strings.HasPrefix(name, "SHIM_"):
		return !settings.IsSecret(name)
	default:
		return strings.HasPrefix(name, "OTEL_") || slices.Contains([]string{"HOME", "USERPROFILE", "TMPDIR", "TEMP", "SYSTEMROOT"}, name)
	}
}
