package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/pkg/usage"
)

// The paths under /api are for our own clients: the command line and the console.

// serveTool calls a tool, with its arguments as the body and MCP's result as the answer.
func (g *Gateway) serveTool(w http.ResponseWriter, r *http.Request) {
	conn := connectionFrom(r.Context())
	name := r.PathValue("name")
	t := g.toolsetFor(conn).byName[name]
	if t == nil {
		writeError(w, http.StatusNotFound, "you have no such tool")
		return
	}
	arguments, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(g.settings.MaxBodyBytes)))
	if err != nil {
		writeError(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request has more than %d bytes (SHIM_MAX_BODY_BYTES)", g.settings.MaxBodyBytes))
		return
	}
	ctx, span := startRequestSpan(r, name)
	defer span.End()
	writeJSON(w, http.StatusOK, (&call{connection: conn, tool: t, arguments: arguments}).run(ctx))
}

func startRequestSpan(r *http.Request, name string) (context.Context, trace.Span) {
	headers := map[string]string{"traceparent": r.Header.Get("Traceparent"), "tracestate": r.Header.Get("Tracestate")}
	return telemetry.Start(telemetry.Extract(r.Context(), headers), name, trace.SpanKindServer)
}

// update is one line of a job's stream. The last has the result.
type update struct {
	Job    status      `json:"job"`
	Events []job.Event `json:"events,omitempty"`
	// Next is the "from" with which a broken stream goes on.
	Next   int         `json:"next"`
	Result *turnResult `json:"result,omitempty"`
}

// serveEvents streams a job as lines of JSON, from the event whose number is "from", or with no
// events if that is -1. It sends a line at least every ten seconds or so.
func (g *Gateway) serveEvents(w http.ResponseWriter, r *http.Request) {
	const pace = 40 * time.Millisecond
	conn := connectionFrom(r.Context())
	j, err := g.findJob(r.Context(), conn, r.PathValue("id"))
	if err != nil {
		writeFailure(w, err)
		return
	}
	next, _ := strconv.Atoi(r.URL.Query().Get("from")) // none is the start
	next = max(next, noEvents)
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	send := func(line update) error {
		return errors.Join(json.NewEncoder(w).Encode(line), http.NewResponseController(w).Flush())
	}
	waiting, cancel := g.waiting(r.Context(), conn, nil)
	defer cancel()
	j, err = g.follow(waiting, j.ID, next, pace, func(j *job.Job, progress job.Progress) error {
		next = progress.Next
		return send(update{Job: conn.statusOf(j, progress), Events: progress.Events, Next: next})
	})
	if err == nil {
		g.deliver(r.Context(), conn, j)
		result := g.describeTurn(r.Context(), conn, j, nil)
		result.Hint = strings.TrimSpace(strings.Replace(result.Hint, cutHint(j.ID, result.NextOffset), "", 1)) // our clients read on by themselves
		_ = send(update{Job: conn.statusOf(j, job.Progress{}), Next: next, Result: &result})
	}
}

func writeFailure(w http.ResponseWriter, err error) {
	code := http.StatusBadRequest
	if errors.Is(err, broker.ErrNotFound) {
		code = http.StatusNotFound
	} else if job.AsError(err, "").Code == job.StoreError {
		code = http.StatusServiceUnavailable
	}
	writeError(w, code, err.Error())
}

// serveUsage gives an admin everyone's usage, and any other caller their own.
func (g *Gateway) serveUsage(w http.ResponseWriter, r *http.Request) {
	const maxDays = 400
	caller := connectionFrom(r.Context()).caller
	days, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("days"), "30"))
	if err != nil || days < 1 || days > maxDays {
		writeError(w, http.StatusBadRequest, fmt.Sprintf("days must be from 1 to %d", maxDays))
		return
	}
	whose := caller.ID
	if caller.Admin {
		whose = ""
	}
	rows, err := usage.Read(r.Context(), g.store, whose, days)
	if err != nil {
		writeFailure(w, job.AsError(err, job.StoreError))
		return
	}
	writeJSON(w, http.StatusOK, rows)
}
