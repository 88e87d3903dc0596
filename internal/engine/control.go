package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/store"
)

const (
	controlTimeout = 5 * time.Second
	// stopMargin is how long an engine may take to stop, beyond the time that it gives its turns.
	stopMargin       = 30 * time.Second
	stopPollInterval = 10 * time.Millisecond
)

// Status is what an engine says about itself.
type Status struct {
	PID     int    `json:"pid"`
	Version string `json:"version"`
	// OnDemand is false for `serve`, which stops only on a signal.
	OnDemand bool `json:"onDemand"`
	// Busy is true while a call is in flight or a job is unfinished.
	Busy bool `json:"busy"`
}

// String describes the engine for a person.
func (s Status) String() string {
	name := "`agentshim serve`"
	if s.OnDemand {
		name = "the local engine"
	}
	state := "idle"
	if s.Busy {
		state = "busy"
	}
	return fmt.Sprintf("%s (process %d, version %s, %s)", name, s.PID, s.Version, state)
}

// StopMode says whether Stop may interrupt an engine's work.
type StopMode int

const (
	// IfIdle leaves a busy engine running.
	IfIdle StopMode = iota
	// EvenIfBusy gives its turns SHIM_DRAIN_S to end.
	EvenIfBusy
)

// QueryStatus returns the status of the running engine, or ErrNotRunning. It starts no engine.
func QueryStatus(ctx context.Context, settings *config.Settings) (Status, error) {
	return sendControl(ctx, settings, statusPath)
}

// Stop stops an engine that was started on demand, and waits until it has released the data folder.
// The error is ErrNotRunning if there is no engine, and wraps store.ErrInUse if the engine refuses.
func Stop(ctx context.Context, settings *config.Settings, mode StopMode) error {
	path := stopPath
	if mode == EvenIfBusy {
		path += "?now"
	}
	status, err := sendControl(ctx, settings, path)
	switch {
	case err != nil:
		return err
	case !status.OnDemand:
		return fmt.Errorf("%s is %w, %s: stop that, or set SHIM_DATA_DIR to another folder", settings.DataDir, store.ErrInUse, status)
	case status.Busy && mode == IfIdle:
		return fmt.Errorf("%s is %w, %s: wait for `agentshim jobs -a --status active`, or run `agentshim engine stop --now`",
			settings.DataDir, store.ErrInUse, status)
	}
	return waitUntilStopped(ctx, settings, status)
}

func waitUntilStopped(ctx context.Context, settings *config.Settings, status Status) error {
	check := func() (struct{}, error) {
		if store.IsHeld(settings.StoreFile()) {
			return struct{}{}, fmt.Errorf("%s has not stopped: see %s", status, logFile(settings))
		}
		return struct{}{}, nil
	}
	_, err := backoff.Retry(ctx, check,
		backoff.WithBackOff(backoff.NewConstantBackOff(stopPollInterval)),
		backoff.WithMaxElapsedTime(settings.Drain.Duration+stopMargin))
	return err
}

// SendMaintenance sends a command, with any query, to HostOptions.Maintenance. It starts no engine, and fails with ErrNotRunning instead.
func SendMaintenance(ctx context.Context, settings *config.Settings, command string) (*http.Response, error) {
	return post(ctx, settings, controlPrefix+command)
}

func post(ctx context.Context, settings *config.Settings, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, URL+path, nil)
	if err != nil {
		return nil, err
	}
	return send(settings, request)
}

func sendControl(ctx context.Context, settings *config.Settings, path string) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	response, err := post(ctx, settings, path)
	if err != nil {
		return Status{}, err
	}
	defer response.Body.Close()
	var status Status
	err = json.NewDecoder(response.Body).Decode(&status)
	return status, err
}
