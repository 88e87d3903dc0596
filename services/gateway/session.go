package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/auth"
)

// A browser's session is a cookie that its scripts cannot read, and a key that only they can send.
// The cookie alone would not do: other sites can make a browser send it, and other ports of the host get it.
const (
	sessionKeyHeader = "Agentshim-Session-Key"
	sessionLifetime  = 7 * 24 * time.Hour

	// The kinds of ticket. One for a sign-in works once, and is swapped for one for a session.
	sessionTicket, signInTicket = "session", "sign-in"
	// flowCookie holds the secret of a sign-in that is under way at the identity provider.
	flowCookie = "agentshim-flow"
)

// session holds no rights, only who signed in. So it ends with its token.
type session struct {
	Who auth.Identity `json:"who"`
	Key string        `json:"key"`
}

func hasSession(r *http.Request) bool { return r.Header.Get(sessionKeyHeader) != "" }

// Two consoles on one host must not share a cookie.
func cookieName(r *http.Request) string { return "agentshim-" + (&url.URL{Host: r.Host}).Port() }

func (g *Gateway) setCookie(w http.ResponseWriter, r *http.Request, cookie http.Cookie) {
	cookie.Path = "/"
	cookie.HttpOnly = true
	cookie.Secure = strings.HasPrefix(g.baseURL(r), "https:")
	http.SetCookie(w, &cookie)
}

func (g *Gateway) addSessions(mux *http.ServeMux) {
	hasProvider := g.callers.Provider != nil && g.settings.OIDCClientID != ""
	mux.HandleFunc("GET /console/session", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]bool{"hasProvider": hasProvider})
	})
	mux.HandleFunc("POST /console/session", g.beginSession)
	mux.HandleFunc("DELETE /console/session", func(w http.ResponseWriter, r *http.Request) {
		if err := g.endSession(r); err != nil {
			g.turnAway(w, r, err)
			return
		}
		g.setCookie(w, r, http.Cookie{Name: cookieName(r), MaxAge: -1})
		writeJSON(w, http.StatusOK, struct{}{})
	})
	if hasProvider {
		mux.HandleFunc("GET /console/sign-in", g.leaveForProvider)
		mux.HandleFunc("GET /console/callback", g.returnFromProvider)
	}
}

func (g *Gateway) readTicket(ctx context.Context, kind, secret string, useUp bool, into any) error {
	err := g.tickets.Read(ctx, kind, secret, useUp, into)
	if errors.Is(err, auth.ErrUnknown) {
		return auth.ErrUnknown
	}
	if err != nil {
		slog.WarnContext(ctx, "cannot read a session", "error", err) // it may name addresses, so it stays in the log
		return errors.New("the store does not answer: try again")
	}
	return nil
}

func (g *Gateway) readSession(r *http.Request, end bool) (auth.Identity, error) {
	var s session
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return s.Who, auth.ErrUnknown
	}
	err = g.readTicket(r.Context(), sessionTicket, cookie.Value, end, &s)
	if err == nil && subtle.ConstantTimeCompare([]byte(s.Key), []byte(r.Header.Get(sessionKeyHeader))) != 1 {
		err = auth.ErrUnknown
	}
	return s.Who, err
}

// endSession ends the session of the request's cookie, if it has one.
func (g *Gateway) endSession(r *http.Request) error {
	_, err := g.readSession(r, true)
	if errors.Is(err, auth.ErrUnknown) {
		return nil
	}
	return err
}

func (g *Gateway) beginSession(w http.ResponseWriter, r *http.Request) {
	var shown struct{ Token, Ticket string }
	_ = json.NewDecoder(io.LimitReader(r.Body, 64<<10)).Decode(&shown) // what cannot be read is nobody's
	s := session{Key: rand.Text()}
	var err error
	if shown.Ticket != "" {
		err = g.readTicket(r.Context(), signInTicket, shown.Ticket, true, &s.Who)
	} else {
		s.Who, err = g.callers.Identify(r.Context(), strings.TrimSpace(shown.Token))
	}
	if err == nil {
		_, err = g.callers.Find(s.Who)
	}
	if err == nil {
		err = g.endSession(r) // the new cookie replaces its cookie, so it could never be signed out
	}
	expires := time.Now().Add(sessionLifetime)
	secret := ""
	if err == nil {
		secret, err = g.tickets.Issue(r.Context(), sessionTicket, s, expires)
	}
	if err != nil {
		g.turnAway(w, r, err)
		return
	}
	g.setCookie(w, r, http.Cookie{Name: cookieName(r), Value: secret, Expires: expires, SameSite: http.SameSiteStrictMode})
	writeJSON(w, http.StatusOK, map[string]string{"key": s.Key})
}

// signInPath leads to the console, signed in once. A browser sends the part after "#" to no server.
func (g *Gateway) signInPath(ctx context.Context, who auth.Identity) (string, error) {
	secret, err := g.tickets.Issue(ctx, signInTicket, who, time.Now().Add(2*time.Minute))
	return "/#ticket=" + secret, err
}

// serveTicket is for `agentshim console`.
func (g *Gateway) serveTicket(w http.ResponseWriter, r *http.Request) {
	if hasSession(r) {
		writeError(w, http.StatusForbidden, "a console session cannot begin another: run `agentshim console`, or sign in with your token")
		return
	}
	path, err := g.signInPath(r.Context(), connectionFrom(r.Context()).identity)
	if err != nil {
		writeFailure(w, job.AsError(err, job.StoreError))
		return
	}
	writeJSON(w, http.StatusOK, map[string]string{"path": path, "listen": g.settings.Listen})
}

func (g *Gateway) providerFlow(r *http.Request) (*oauth2.Config, error) {
	provider, err := g.callers.Provider.Metadata(r.Context())
	return &oauth2.Config{
		ClientID: g.settings.OIDCClientID, Scopes: provider.Scopes, RedirectURL: g.baseURL(r) + "/console/callback",
		Endpoint: oauth2.Endpoint{AuthURL: provider.Authorization, TokenURL: provider.Token, AuthStyle: oauth2.AuthStyleInParams},
	}, err
}

// The PKCE challenge is also the state: both tie the return to the browser that has the verifier.
func (g *Gateway) leaveForProvider(w http.ResponseWriter, r *http.Request) {
	flow, err := g.providerFlow(r)
	if err != nil {
		g.turnAway(w, r, err)
		return
	}
	verifier := oauth2.GenerateVerifier()
	g.setCookie(w, r, http.Cookie{Name: flowCookie, Value: verifier, MaxAge: 600, SameSite: http.SameSiteLaxMode})
	http.Redirect(w, r, flow.AuthCodeURL(oauth2.S256ChallengeFromVerifier(verifier),
		oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("audience", g.settings.OIDCAudience)), http.StatusFound)
}

func (g *Gateway) returnFromProvider(w http.ResponseWriter, r *http.Request) {
	path, err := g.finishFlow(r)
	if err != nil {
		slog.InfoContext(r.Context(), "a sign-in failed", "error", err, "provider_error", job.OneLine(r.FormValue("error"), 100))
		path = "/#ticket=failed"
	}
	g.setCookie(w, r, http.Cookie{Name: flowCookie, MaxAge: -1})
	http.Redirect(w, r, g.baseURL(r)+path, http.StatusFound)
}

func (g *Gateway) finishFlow(r *http.Request) (string, error) {
	flow, err := g.providerFlow(r)
	verifier, cookieErr := r.Cookie(flowCookie)
	if err != nil || cookieErr != nil || r.FormValue("state") != oauth2.S256ChallengeFromVerifier(verifier.Value) {
		return "", cmp.Or(err, errors.New("it was not begun in this browser"))
	}
	token, err := flow.Exchange(r.Context(), r.FormValue("code"), oauth2.VerifierOption(verifier.Value))
	if err != nil {
		return "", err
	}
	who, err := g.callers.Identify(r.Context(), token.AccessToken)
	if err != nil {
		return "", err
	}
	return g.signInPath(r.Context(), who)
}
