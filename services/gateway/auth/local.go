package auth

import (
	"net/http"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// AsLocalOwner passes on the requests of the local socket, whose clients have been shown to be the owner.
// Each request's connection gets the folder and the environment of the client that sent it.
func (a *Authenticator) AsLocalOwner(profiles *config.Profiles, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A relayed browser may have signed in as another caller, who must not become the owner.
		if signedIn := httpio.Connection(r.Context()).Caller; signedIn != nil && signedIn.ID != service.CallerID(ownerName) {
			next.ServeHTTP(w, r)
			return
		}
		conn, err := localConnection(profiles, r.Header.Get(api.OriginHeader))
		if err != nil {
			httpio.WriteError(w, http.StatusBadRequest, err.Error())
			return
		}
		conn.BaseURL = httpio.BaseURL(a.settings, r)
		serveConnection(w, withIdentity(r, identityOfToken(a.settings.Token)), conn, next)
	})
}

func localConnection(profiles *config.Profiles, originHeader string) (service.Connection, error) {
	origin, err := api.DecodeOrigin(originHeader)
	if err != nil {
		return service.Connection{}, err
	}
	profile, settings, err := profiles.Add(origin.Environment)
	if err != nil {
		return service.Connection{}, err
	}
	// A client that an agent runs gets no more permission than that agent's turn has.
	ceiling, depth, err := job.DecodeTurn(origin.Turn)
	if err != nil {
		return service.Connection{}, err
	}
	caller := owner(settings)
	caller.Ceiling = ceiling
	client := job.Client{Profile: profile, Folder: origin.Folder, Depth: depth}
	return service.Connection{Caller: caller, Settings: settings, Client: client}, nil
}

// RouteBrowsers splits the requests of the local socket. Those that a client only relays for a browser go to browsers,
// which has to authenticate them, and the client's own go to clients.
func RouteBrowsers(browsers, clients http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(api.BrowserHeader) != "" {
			browsers.ServeHTTP(w, r)
		} else {
			clients.ServeHTTP(w, r)
		}
	})
}
