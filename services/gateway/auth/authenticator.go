package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// recheckTimeout bounds the read of a session while its request is under way.
const recheckTimeout = 5 * time.Second

var errRightsChanged = errors.New("your rights have changed: call again")

// Authenticator finds the callers of HTTP requests. It is safe for concurrent use.
type Authenticator struct {
	settings *config.Settings
	callers  *Directory
	sessions *sessions
}

// NewAuthenticator keeps the console's sessions in the store, so that they hold at every gateway.
func NewAuthenticator(settings *config.Settings, callers *Directory, s store.Store) *Authenticator {
	return &Authenticator{settings: settings, callers: callers, sessions: newSessions(settings, callers, s)}
}

// AddRoutes adds the paths for signing in, which need no caller.
func (a *Authenticator) AddRoutes(mux *http.ServeMux) {
	a.sessions.addRoutes(mux)
	if provider := a.callers.provider; provider != nil {
		discovery{settings: a.settings, provider: provider}.addRoutes(mux)
	}
	if canSignInAtProvider(a.settings) {
		codeFlow{settings: a.settings, callers: a.callers, sessions: a.sessions}.addRoutes(mux)
	}
}

// TicketHandler gives `agentshim console` a path that signs a browser in. Its requests must have been authenticated.
func (a *Authenticator) TicketHandler() http.Handler { return http.HandlerFunc(a.sessions.serveTicket) }

// Require passes on only the requests of known callers, each with its connection (see httpio.Connection).
// It breaks off a request whose caller loses access while it lasts.
func (a *Authenticator) Require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, err := a.identify(r)
		if err != nil {
			refuse(w, r, a.settings, err)
			return
		}
		caller, err := a.callers.Admit(r, who)
		if err != nil {
			refuse(w, r, a.settings, err)
			return
		}
		conn := service.Connection{Caller: caller, Settings: a.settings, BaseURL: httpio.BaseURL(a.settings, r)}
		recheck := func() error { return a.recheck(r, who, caller) }
		lost := serveWhile(w, r, recheck, func(w http.ResponseWriter, r *http.Request) {
			serveConnection(w, withIdentity(r, who), conn, next)
		})
		if lost != nil {
			refuse(w, r, a.settings, lost)
		}
	})
}

// identify takes a session or a bearer token. It never takes a token from the URL, since URLs end up in logs.
func (a *Authenticator) identify(r *http.Request) (Identity, error) {
	if hasSession(r) {
		return a.sessions.identify(r.Context(), r)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return Identity{}, ErrUnknown
	}
	return a.callers.Identify(r, strings.TrimSpace(token))
}

// recheck fails if a request that is under way would no longer get the rights that it began with.
func (a *Authenticator) recheck(r *http.Request, who Identity, began *service.Caller) error {
	if hasSession(r) {
		ctx, cancel := context.WithTimeout(r.Context(), recheckTimeout)
		defer cancel()
		if _, err := a.sessions.identify(ctx, r); err != nil {
			return err
		}
	} else if who.Subject != "" {
		// A provider's token often expires before a turn ends, and a client cannot renew it during a call.
		who.Expires = time.Now().Add(time.Hour)
	}
	current, err := a.callers.Admit(r, who)
	if err != nil {
		return err
	}
	if !current.SeesAllOf(began) {
		return errRightsChanged
	}
	return nil
}

// refuse answers a request whose caller is unknown, has no rights, or could not be checked.
func refuse(w http.ResponseWriter, r *http.Request, settings *config.Settings, cause error) {
	switch {
	case errors.Is(cause, ErrNoRights), errors.Is(cause, errGroupsOmitted):
		httpio.WriteError(w, http.StatusForbidden, cause.Error())
	case errors.Is(cause, ErrUnknown):
		challenge := `Bearer realm="agentshim"`
		if settings.OIDCIssuer != "" {
			challenge += fmt.Sprintf(", resource_metadata=%q", httpio.BaseURL(settings, r)+resourceMetadataPath+"/mcp")
		}
		w.Header().Set("WWW-Authenticate", challenge)
		httpio.WriteError(w, http.StatusUnauthorized, cause.Error())
	default:
		httpio.WriteError(w, http.StatusServiceUnavailable, cause.Error())
	}
}

type identityKey struct{}

// withIdentity keeps a request's identity for serveTicket, which hands it on to a browser.
func withIdentity(r *http.Request, who Identity) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), identityKey{}, who))
}

func identityOf(r *http.Request) Identity {
	who, _ := r.Context().Value(identityKey{}).(Identity)
	return who
}
