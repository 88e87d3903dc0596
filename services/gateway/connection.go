package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
)

// connection is what a tool needs to know of the way that its call came.
type connection struct {
	caller *Caller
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

func (g *Gateway) newConnection(caller *Caller, r *http.Request) (*connection, error) {
	conn := &connection{caller: caller, baseURL: g.baseURL(r), alive: r.Context()}
	query := r.URL.Query()
	for name, into := range map[string]**float64{"wait_s": &conn.defaults.WaitS, "max_chars": &conn.defaults.MaxChars} {
		if query.Has(name) {
			value, err := strconv.ParseFloat(query.Get(name), 64)
			if err != nil {
				return nil, fmt.Errorf("%s in the URL must be a number", name)
			}
			*into = &value
		}
	}
	return conn, conn.defaults.check()
}

func (g *Gateway) baseURL(r *http.Request) string {
	scheme := "http://"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https://"
	}
	return cmp.Or(g.settings.PublicURL, scheme+r.Host)
}
