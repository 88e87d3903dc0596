package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/backup"
	"github.com/agentshim/agentshim/pkg/config"
)

// Only the process that has opened an embedded store or NATS can read it. So a command has that process do the work, through
// the socket that only the operator can reach.
const (
	backupCommand = "backup"
	moveCommand   = "move"
	// errorTrailer follows the body, since a command may fail after its answer has begun.
	errorTrailer = "Agentshim-Error"
)

// Handler runs the commands that arrive on the local socket. It fits engine.HostOptions.Maintenance.
func Handler(shared *backend.Backend, version string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", errorTrailer)
		var err error
		switch r.URL.Path {
		case backupCommand:
			err = backup.Write(r.Context(), shared, version, w)
		case moveCommand:
			err = serveMove(r.Context(), shared, r.URL.Query().Get("to"), w)
		default:
			http.NotFound(w, r)
		}
		if err != nil {
			_ = http.NewResponseController(w).Flush() // Without a body, the error would be sent as a header.
			w.Header().Set(errorTrailer, url.QueryEscape(err.Error()))
		}
	})
}

// serveMove moves the blobs to where this process writes. If the command's own settings name a place, it must be that one.
func serveMove(ctx context.Context, shared *backend.Backend, to string, out io.Writer) error {
	if home := shared.Blobs.Home().String(); to != "" && to != home {
		return fmt.Errorf("the running agentshim writes to %s: restart it with this command's settings, and run this again", home)
	}
	moved, err := shared.Move(ctx)
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(moved)
}

// runInEngine has the process that holds the data folder run a command, and copies the answer to out.
// It fails with engine.ErrNotRunning if there is no such process, or if nothing is embedded.
func runInEngine(ctx context.Context, settings *config.Settings, command string, out io.Writer) error {
	if settings.RedisURL != "" && settings.NATSURL != "" {
		return engine.ErrNotRunning
	}
	response, err := engine.SendMaintenance(ctx, settings, command)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("an earlier release of agentshim is running in %s: stop it, and run this again", settings.DataDir)
	}
	_, err = io.Copy(out, response.Body)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the running agentshim has stopped half-way: run this again")
	}
	if failure, _ := url.QueryUnescape(response.Trailer.Get(errorTrailer)); failure != "" {
		return errors.New(failure)
	}
	return err
}
