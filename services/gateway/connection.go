package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/auth"
)

// connection is what a tool needs to know of the way that its call came.
type connection struct {
	caller   *auth.Caller
	identity auth.Identity
	// settings are the gateway's, or a local client's own. Client is empty unless it is a local one.
	settings *config.Settings
	client   job.Client
	// requester tells the programs of one caller apart, as far as their requests allow.
	requester string
	// only, if set, is the one agent whose job tools are all that the connection offers.
	only string
	// task is set by a tool whose client is to be given a task in place of the result.
	task *job.Job
	// defaults are the connection's wait_s and max_chars.
	defaults replyArguments
	// baseURL is the gateway's address as this caller reaches it.
	baseURL string
	// alive ends when the client has gone. The SDK does not tell a tool that for older clients.
	alive context.Context
}

type connectionKey struct{}

func connectionFrom(ctx context.Context) *connection {
	conn, _ := ctx.Value(connectionKey{}).(*connection)
	return conn
}

// connect passes on a request whose caller is known, with the choices that its URL makes.
func (g *Gateway) connect(w http.ResponseWriter, r *http.Request, conn *connection, next http.Handler) {
	conn.baseURL = g.baseURL(r)
	conn.alive = r.Context()
	conn.requester = requesterOf(r, conn.client)
	if err := conn.readQuery(r.URL.Query()); err != nil {
		writeError(w, http.StatusBadRequest, err.Error())
		return
	}
	next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), connectionKey{}, conn)))
}

func (conn *connection) readQuery(query url.Values) error {
	if query.Has("agent") {
		agents, err := conn.agentsFor(query.Get("agent"))
		if err != nil {
			return err
		}
		conn.caller = new(*conn.caller)
		conn.only = agents[0]
		conn.caller.Agents = agents
	}
	for name, into := range map[string]**float64{"wait_s": &conn.defaults.WaitS, "max_chars": &conn.defaults.MaxChars} {
		if query.Has(name) {
			value, err := strconv.ParseFloat(query.Get(name), 64)
			if err != nil {
				return fmt.Errorf("%s in the URL must be a number", name)
			}
			*into = &value
		}
	}
	return conn.defaults.check()
}

func (g *Gateway) baseURL(r *http.Request) string {
	scheme := "http://"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https://"
	}
	return cmp.Or(g.settings.PublicURL, scheme+r.Host)
}
