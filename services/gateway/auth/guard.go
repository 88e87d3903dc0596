package auth

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

// Guard keeps web pages from using the gateway through their visitor's browser, and refuses a body that is too large or too slow.
func Guard(settings *config.Settings, next http.Handler) http.Handler {
	public, _ := url.Parse(settings.PublicURL) // the settings have checked it
	listenHost, _, _ := net.SplitHostPort(settings.Listen)
	hosts := hostPolicy{public: hostName(public.Host), allowed: settings.AllowedHosts, listensOnLoopback: isLoopback(listenHost)}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		httpio.LimitBodyTime(w, r)
		origin := r.Header.Get("Origin")
		switch {
		case !hosts.allows(hostName(r.Host)):
			httpio.WriteError(w, http.StatusForbidden, fmt.Sprintf("the host %q is not allowed: add it to SHIM_ALLOWED_HOSTS", r.Host))
		case origin != "" && !isOriginOf(origin, r.Host) && !isOriginOf(origin, public.Host):
			httpio.WriteError(w, http.StatusForbidden, "requests from the pages of other sites are refused")
		case r.ContentLength > int64(settings.MaxBodyBytes) && !httpio.IsStreamed(r):
			httpio.WriteTooLarge(w, settings)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// hostPolicy says under which names the gateway may be called.
type hostPolicy struct {
	public            string
	allowed           []string
	listensOnLoopback bool
}

func (p hostPolicy) allows(name string) bool {
	switch {
	case name != "" && name == p.public:
		return true
	case len(p.allowed) > 0:
		return slices.ContainsFunc(p.allowed, func(allowed string) bool { return allowed == "*" || hostName(allowed) == name })
	default:
		// A site can point a name of its own at a loopback address (DNS rebinding), and its pages would then count as same-origin.
		return !p.listensOnLoopback || isLoopback(name)
	}
}

func hostName(hostPort string) string {
	return strings.ToLower((&url.URL{Host: hostPort}).Hostname())
}

func isLoopback(name string) bool { return name == "localhost" || net.ParseIP(name).IsLoopback() }

func isOriginOf(origin, host string) bool {
	parsed, err := url.Parse(origin)
	return err == nil && host != "" && strings.EqualFold(parsed.Host, host)
}
