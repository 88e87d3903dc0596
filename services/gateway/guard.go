package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/services/gateway/auth"
)

// guard keeps web pages from using the gateway through their visitor's browser.
func (g *Gateway) guard(next http.Handler) http.Handler {
	public, _ := url.Parse(g.settings.PublicURL) // the settings have checked it
	listenHost, _, _ := net.SplitHostPort(g.settings.Listen)
	allowsHost := func(host string) bool {
		name := hostName(host)
		switch {
		case name != "" && name == hostName(public.Host):
			return true
		case len(g.settings.AllowedHosts) > 0:
			return slices.ContainsFunc(g.settings.AllowedHosts, func(allowed string) bool { return allowed == "*" || hostName(allowed) == name })
		}
		// A page can point a name of its own at a loopback address, and would then count as same-origin.
		return !isLoopback(listenHost) || isLoopback(name)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch origin := r.Header.Get("Origin"); {
		case !allowsHost(r.Host):
			writeError(w, http.StatusForbidden, fmt.Sprintf("the host %q is not allowed: add it to SHIM_ALLOWED_HOSTS", r.Host))
		case origin != "" && !isOrigin(origin, r.Host) && !isOrigin(origin, public.Host):
			writeError(w, http.StatusForbidden, "requests from the pages of other sites are refused")
		case r.ContentLength > int64(g.settings.MaxBodyBytes):
			writeError(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request has more than %d bytes (SHIM_MAX_BODY_BYTES)", g.settings.MaxBodyBytes))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func hostName(hostPort string) string {
	return strings.ToLower((&url.URL{Host: hostPort}).Hostname())
}

func isLoopback(name string) bool { return name == "localhost" || net.ParseIP(name).IsLoopback() }

func isOrigin(origin, host string) bool {
	parsed, err := url.Parse(origin)
	return err == nil && host != "" && strings.EqualFold(parsed.Host, host)
}

// authenticate never takes a token from the URL, since URLs end up in logs.
func (g *Gateway) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var caller *auth.Caller
		who, err := g.identify(r)
		if err == nil {
			caller, err = g.callers.Find(who)
		}
		if err != nil {
			g.turnAway(w, r, err)
			return
		}
		check := func() error { return g.checkAgain(r, who, caller) }
		g.serveWhile(w, r, check, func(w http.ResponseWriter, r *http.Request) {
			g.connect(w, r, &connection{caller: caller, identity: who, settings: g.settings}, next)
		})
	})
}

// checkAgain fails if a request that is under way would no longer get the rights that it began with.
func (g *Gateway) checkAgain(r *http.Request, who auth.Identity, began *auth.Caller) error {
	if hasSession(r) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		if _, err := g.readSession(r.WithContext(ctx), false); err != nil {
			return err
		}
	} else if who.Subject != "" {
		// A provider's token often lasts less than a turn, and a client cannot renew it in mid-call.
		who.Expires = time.Now().Add(time.Hour)
	}
	now, err := g.callers.Find(who)
	if err == nil && !now.SeesAllOf(began) {
		return errors.New("your rights have changed: call again")
	}
	return err
}

func (g *Gateway) identify(r *http.Request) (auth.Identity, error) {
	if hasSession(r) {
		return g.readSession(r, false)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return auth.Identity{}, auth.ErrUnknown
	}
	return g.callers.Identify(r.Context(), strings.TrimSpace(token))
}

func (g *Gateway) turnAway(w http.ResponseWriter, r *http.Request, cause error) {
	status := http.StatusServiceUnavailable
	switch {
	case errors.Is(cause, auth.ErrNoRights):
		status = http.StatusForbidden
	case errors.Is(cause, auth.ErrUnknown):
		challenge := `Bearer realm="agentshim"`
		if g.callers.Provider != nil {
			challenge += fmt.Sprintf(", resource_metadata=%q", g.baseURL(r)+resourcePath+"/mcp")
		}
		w.Header().Set("WWW-Authenticate", challenge)
		status = http.StatusUnauthorized
	}
	writeError(w, status, cause.Error())
}
