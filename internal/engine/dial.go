package engine

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/agentshim/agentshim/pkg/config"
)

// ExitTaken is the exit code of an engine that found another in the data folder.
const ExitTaken = 75

// ErrNotRunning means that no engine answers in the data folder.
var ErrNotRunning = errors.New("no engine is running")

// Transport carries HTTP requests to the engine, and starts one whenever there is none.
type Transport struct {
	Settings *config.Settings
	Version  string
	Origin   Origin

	mu sync.Mutex
	// started gets how the engine that we last started ended.
	started chan error
}

// RoundTrip repeats only a request that no engine has looked at. The request needs GetBody.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	const patience = time.Minute // the last engine may be draining
	origin, err := json.Marshal(t.Origin)
	if err != nil {
		return nil, err
	}
	return backoff.Retry(r.Context(), func() (response *http.Response, err error) {
		attempt := r.Clone(r.Context())
		attempt.Header.Set(originHeader, base64.StdEncoding.EncodeToString(origin))
		attempt.Header.Set(versionHeader, t.Version)
		if r.GetBody != nil {
			attempt.Body, _ = r.GetBody() // the body is in memory
		}
		if response, err = send(t.Settings, attempt); !errors.Is(err, ErrNotRunning) {
			return response, backoff.Permanent(err)
		}
		if startErr := t.start(); startErr != nil {
			return nil, backoff.Permanent(startErr)
		}
		return nil, fmt.Errorf("%w, and none would start: see %s", err, LogFile(t.Settings))
	}, backoff.WithMaxElapsedTime(patience), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 2 * time.Millisecond, Multiplier: 1.1, MaxInterval: 250 * time.Millisecond,
	}))
}

// send uses a connection for one request, so that a failure to connect is the only one that needs a retry.
func send(settings *config.Settings, r *http.Request) (*http.Response, error) {
	var to address
	if encoded, err := os.ReadFile(addressFile(settings)); err != nil || json.Unmarshal(encoded, &to) != nil {
		return nil, ErrNotRunning
	}
	r.Header.Set("Authorization", "Bearer "+to.Key)
	once := http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", to.Socket)
		if err != nil {
			return nil, ErrNotRunning
		}
		return conn, nil
	}}
	response, err := once.RoundTrip(r)
	if err == nil && response.Header.Get(leavingHeader) != "" {
		return nil, errors.Join(ErrNotRunning, response.Body.Close())
	}
	return response, err
}

// start starts an engine, unless one of ours is on its way. Of several that start at once,
// the store's lock lets one stay.
func (t *Transport) start() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.started != nil {
		select {
		case err := <-t.started:
			t.started = nil
			if err != nil {
				return err
			}
		default:
			return nil
		}
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	log, logged, err := openLog(t.Settings)
	if err != nil {
		return fmt.Errorf("%w: set SHIM_DATA_DIR to a folder that you can write", err)
	}
	defer log.Close()
	cmd := &exec.Cmd{
		Path: program, Args: []string{"agentshim", "engine", "run"}, Env: ownEnvironment(t.Settings),
		Dir: t.Settings.DataDir, Stdout: log, Stderr: log,
	}
	if err := startDetached(cmd); err != nil {
		return fmt.Errorf("start the engine: %w", err)
	}
	started := make(chan error, 1)
	since := time.Now()
	t.started = started
	go func() {
		_ = cmd.Wait() // the state is read below
		if code := cmd.ProcessState.ExitCode(); code <= 0 || code == ExitTaken || time.Since(since) > time.Minute {
			started <- nil
			return
		}
		said, _ := os.ReadFile(log.Name())
		started <- fmt.Errorf("the engine did not start: %s", bytes.TrimSpace(said[min(logged, int64(len(said))):]))
	}()
	return nil
}

// openLog returns the log with its size, and starts it afresh once it has grown large.
func openLog(settings *config.Settings) (*os.File, int64, error) {
	const maxBytes = 4 << 20
	if err := os.MkdirAll(settings.StateDir(), 0o700); err != nil {
		return nil, 0, err
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	size := int64(0)
	if info, err := os.Stat(LogFile(settings)); err == nil && info.Size() > maxBytes {
		flags |= os.O_TRUNC
	} else if err == nil {
		size = info.Size()
	}
	log, err := os.OpenFile(LogFile(settings), flags, 0o600)
	return log, size, err
}

// ownEnvironment leaves out the keys and the PATH of the client that happens to start the engine.
func ownEnvironment(settings *config.Settings) []string {
	env := []string{"SHIM_DATA_DIR=" + settings.DataDir, "SHIM_STATE_FILE=" + settings.StateFile, "SHIM_AGENTS_FILE=" + settings.AgentsFile}
	for name, value := range settings.Env {
		isOurs := strings.HasPrefix(name, "SHIM_") && !settings.IsSecret(name) &&
			!slices.Contains([]string{"SHIM_DATA_DIR", "SHIM_STATE_FILE", "SHIM_LISTEN", "SHIM_METRICS_LISTEN", "SHIM_CALLERS_FILE", "SHIM_AGENTS_FILE"}, name) && !strings.HasPrefix(name, "SHIM_OIDC_")
		if isOurs || strings.HasPrefix(name, "OTEL_") || slices.Contains([]string{"HOME", "USERPROFILE", "TMPDIR", "TEMP", "SYSTEMROOT"}, name) {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Ask returns the status of the engine that is running, and starts none.
func Ask(ctx context.Context, settings *config.Settings) (Status, error) {
	return ask(ctx, settings, statusPath)
}

// Stop asks an engine that was started on demand to leave, and returns its status before that.
func Stop(ctx context.Context, settings *config.Settings, evenIfBusy bool) (Status, error) {
	if evenIfBusy {
		return ask(ctx, settings, stopPath+"?now")
	}
	return ask(ctx, settings, stopPath)
}

func ask(ctx context.Context, settings *config.Settings, path string) (status Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost"+path, nil)
	if err != nil {
		return status, err
	}
	response, err := send(settings, request)
	if err != nil {
		return status, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&status)
	return status, err
}
