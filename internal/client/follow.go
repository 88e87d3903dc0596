package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// Update is one line of a job's stream.
type Update struct {
	Job    struct{ Provider, Activity string }
	Events []job.Event
	Next   int
	// Result is on the last line, in the shape of send_message's.
	Result json.RawMessage
}

// Follow shows visit a job's updates, with its events unless quiet, and returns its result.
// It rides out a restart of the gateway.
func (c *Client) Follow(ctx context.Context, jobID string, quiet bool, visit func(Update)) (json.RawMessage, error) {
	const patience = time.Minute
	from := 0
	if quiet {
		from = -1
	}
	for heard := time.Now(); ; {
		result, err := c.followOnce(ctx, fmt.Sprintf("/api/jobs/%s/events?from=%d", url.PathEscape(jobID), from), func(update Update) {
			from = update.Next
			heard = time.Now()
			visit(update)
		})
		refused, ok := errors.AsType[*StatusError](err)
		if err == nil || ok && refused.Status < http.StatusInternalServerError || time.Since(heard) > patience {
			return result, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func (c *Client) followOnce(ctx context.Context, path string, visit func(Update)) (json.RawMessage, error) {
	stream, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for lines := json.NewDecoder(stream); ; {
		var update Update
		if err := lines.Decode(&update); err != nil {
			return nil, fmt.Errorf("the gateway stopped answering, and the job may still run: %w", err)
		}
		visit(update)
		if update.Result != nil {
			return update.Result, nil
		}
	}
}
