package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
)

const (
	// reconnectTimeout is how long Follow tries to reconnect, which is enough for a gateway to restart.
	reconnectTimeout  = time.Minute
	reconnectInterval = 250 * time.Millisecond
)

// Result is the end of a followed job.
type Result struct {
	api.Turn
	// Raw is the turn as the gateway sent it, with any fields that this release does not know.
	Raw json.RawMessage
}

// Follow calls onUpdate for each update of a job, and returns the job's result, whose Agent it fills in.
// The updates hold the events from number from on, or none if from is api.NoEvents.
// If the stream breaks, Follow reconnects and goes on where it was.
func (c *Client) Follow(ctx context.Context, jobID string, from int, onUpdate func(api.JobUpdate)) (Result, error) {
	lastUpdate := time.Now()
	position := api.Position{Next: from}
	for {
		result, err := c.readUpdates(ctx, jobID, position, func(update api.JobUpdate) {
			position = update.Position
			lastUpdate = time.Now()
			onUpdate(update)
		})
		if err == nil || isRefusal(err) || time.Since(lastUpdate) > reconnectTimeout {
			return result, err
		}
		select {
		case <-ctx.Done():
			return Result{}, ctx.Err()
		case <-time.After(reconnectInterval):
		}
	}
}

// isRefusal reports whether the gateway has refused the request itself, so that repeating it would not help.
func isRefusal(err error) bool {
	refused, ok := errors.AsType[*StatusError](err)
	return ok && refused.Status < http.StatusInternalServerError
}

// readUpdates reads one connection's stream, which has one JSON object a line.
func (c *Client) readUpdates(ctx context.Context, jobID string, from api.Position, onUpdate func(api.JobUpdate)) (Result, error) {
	path := fmt.Sprintf("/api/jobs/%s/events?from=%d&crashes=%d", url.PathEscape(jobID), from.Next, from.Crashes)
	stream, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return Result{}, err
	}
	defer stream.Body.Close()
	decoder := json.NewDecoder(stream.Body)
	for {
		var line struct {
			api.JobUpdate
			RawResult json.RawMessage `json:"result"` // This takes the place of JobUpdate.Result.
		}
		if err := decoder.Decode(&line); err != nil {
			return Result{}, fmt.Errorf("the gateway stopped answering, and the job may still run: %w", err)
		}
		onUpdate(line.JobUpdate)
		if line.RawResult != nil {
			result := Result{Raw: line.RawResult}
			err := json.Unmarshal(line.RawResult, &result.Turn)
			result.Agent = line.Job.Agent
			return result, err
		}
	}
}
