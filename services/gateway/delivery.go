package gateway

import (
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/http"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// A call with no request ID joins an earlier one whose outcome has not been delivered.
// Only the program that made the call can take delivery: a person who watches the job says nothing about what that program got.

const consoleRequester = "console"

// requesterOf tells programs apart by the interface that they use, their name, and a local MCP client's folder.
func requesterOf(r *http.Request, client job.Client) string {
	if r.Header.Get(sessionKeyHeader) != "" {
		return consoleRequester
	}
	program, _, _ := strings.Cut(r.UserAgent(), "/")
	if strings.HasPrefix(r.URL.Path, "/mcp") {
		return fmt.Sprintf("mcp/%08x", crc32.ChecksumIEEE([]byte(program+"/"+client.Folder)))
	}
	return fmt.Sprintf("api/%08x", crc32.ChecksumIEEE([]byte(program)))
}

// requested reports whether the connection is that of the program which asked for the job.
func (conn *connection) requested(j *job.Job) bool {
	if j.Conversation.Caller != conn.caller.ID {
		return false
	}
	if j.Requester == "" { // an earlier release accepted it
		return conn.requester != consoleRequester
	}
	return j.Requester == conn.requester
}

// deliver must come before an outcome is handed over, so that the same call again is a new turn.
func (g *Gateway) deliver(ctx context.Context, conn *connection, j *job.Job) {
	if conn.alive.Err() != nil || !conn.requested(j) {
		return
	}
	if err := g.broker.MarkDelivered(ctx, j); err != nil {
		slog.WarnContext(ctx, "the same call again will get this outcome again", "job_id", j.ID, "error", err)
	}
}
