package gateway

import (
	"net/http"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/auth"
)

// LocalHandler serves the local engine's socket, whose clients have been shown to be the owner.
// Each request brings its client's folder and environment.
func (g *Gateway) LocalHandler(profiles *config.Profiles) http.Handler {
	routes := g.callerRoutes()
	local := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A browser may have signed in as another caller, who must not become the owner.
		if known := connectionFrom(r.Context()); known != nil && known.caller.ID != auth.IDOf("owner") {
			routes.ServeHTTP(w, r)
			return
		}
		conn, err := localConnection(profiles, r.Header)
		if err != nil {
			writeError(w, http.StatusBadRequest, err.Error())
			return
		}
		conn.identity, _ = g.callers.Identify(r.Context(), g.settings.Token) // only a provider's token can fail
		g.connect(w, r, conn, routes)
	})
	signedIn := g.handler(local)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(api.BrowserHeader) != "" {
			signedIn.ServeHTTP(w, r)
		} else {
			local.ServeHTTP(w, r)
		}
	})
}

func localConnection(profiles *config.Profiles, header http.Header) (*connection, error) {
	origin, err := api.DecodeOrigin(header.Get(api.OriginHeader))
	if err != nil {
		return nil, err
	}
	conn := &connection{client: job.Client{Folder: origin.Folder}}
	if conn.client.Profile, conn.settings, err = profiles.Add(origin.Environment); err != nil {
		return nil, err
	}
	conn.caller = auth.Owner(conn.settings)
	conn.caller.Ceiling, conn.client.Depth, err = job.DecodeTurn(origin.Turn)
	return conn, err
}
