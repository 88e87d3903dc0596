package auth

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

const (
	sessionKeyHeader = "Agentshim-Session-Key"
	sessionLifetime  = 7 * 24 * time.Hour
	signInLifetime   = 2 * time.Minute

	// maxOpenBodyBytes bounds the bodies that anyone may send, without a token.
	maxOpenBodyBytes = 64 << 10
)

// session holds who has signed in, and no rights. So it stops working when the token that it began with is revoked.
type session struct {
	Who Identity `json:"who"`
	Key string   `json:"key"`
}

// sessions signs browsers in to the console, and out.
//
// A browser shows a session by a cookie that its scripts cannot read, and a key in a header that only they can send.
// The cookie alone would not do: other sites can make a browser send it, and other ports of the same host receive it.
type sessions struct {
	settings *config.Settings
	callers  *Directory
	active   tickets[session]
	// signIns work once, and are exchanged for a session.
	signIns tickets[Identity]
}

func newSessions(settings *config.Settings, callers *Directory, s store.Store) *sessions {
	return &sessions{
		settings: settings,
		callers:  callers,
		active:   tickets[session]{store: s, kind: "session"},
		signIns:  tickets[Identity]{store: s, kind: "sign-in"},
	}
}

func (s *sessions) addRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET /console/session", s.serveOptions)
	mux.HandleFunc("POST /console/session", s.serveSignIn)
	mux.HandleFunc("DELETE /console/session", s.serveSignOut)
}

// serveOptions tells the sign-in page whether to offer the identity provider.
func (s *sessions) serveOptions(w http.ResponseWriter, _ *http.Request) {
	httpio.WriteJSON(w, http.StatusOK, map[string]bool{"hasProvider": canSignInAtProvider(s.settings)})
}

// serveSignIn exchanges a token or a sign-in ticket for a session.
func (s *sessions) serveSignIn(w http.ResponseWriter, r *http.Request) {
	who, err := s.checkCredentials(r)
	if err != nil {
		refuse(w, r, s.settings, err)
		return
	}
	// The new cookie replaces any earlier one, whose session could then never be signed out.
	if err := s.end(r); err != nil {
		refuse(w, r, s.settings, err)
		return
	}
	key := rand.Text()
	expires := time.Now().Add(sessionLifetime)
	secret, err := s.active.issue(r.Context(), session{Who: who, Key: key}, expires)
	if err != nil {
		refuse(w, r, s.settings, err)
		return
	}
	setCookie(w, r, s.settings, http.Cookie{Name: cookieName(r), Value: secret, Expires: expires, SameSite: http.SameSiteStrictMode})
	httpio.WriteJSON(w, http.StatusOK, map[string]string{"key": key})
}

// checkCredentials returns the identity that a sign-in's body shows, if that is a known caller's.
func (s *sessions) checkCredentials(r *http.Request) (Identity, error) {
	var shown struct{ Token, Ticket string }
	_ = json.NewDecoder(io.LimitReader(r.Body, maxOpenBodyBytes)).Decode(&shown) // an unreadable body shows an empty token
	var who Identity
	var err error
	if shown.Ticket != "" {
		who, err = s.signIns.redeem(r.Context(), shown.Ticket)
	} else {
		who, err = s.callers.Identify(r, strings.TrimSpace(shown.Token))
	}
	if err != nil {
		return Identity{}, err
	}
	if _, err := s.callers.Admit(r, who); err != nil {
		return Identity{}, err
	}
	return who, nil
}

func (s *sessions) serveSignOut(w http.ResponseWriter, r *http.Request) {
	if err := s.end(r); err != nil {
		refuse(w, r, s.settings, err)
		return
	}
	setCookie(w, r, s.settings, http.Cookie{Name: cookieName(r), MaxAge: -1})
	httpio.WriteJSON(w, http.StatusOK, struct{}{})
}

func (s *sessions) serveTicket(w http.ResponseWriter, r *http.Request) {
	if hasSession(r) { // it could otherwise prolong itself for ever
		httpio.WriteError(w, http.StatusForbidden,
			"a console session cannot begin another: run `agentshim console`, or sign in with your token")
		return
	}
	path, err := s.signInPath(r.Context(), identityOf(r))
	if err != nil {
		httpio.WriteFailure(w, job.AsError(err, job.StoreError))
		return
	}
	httpio.WriteJSON(w, http.StatusOK, api.Ticket{Path: path, Listen: s.settings.Listen})
}

// signInPath returns a path that opens the console and signs in once. The ticket follows "#", so the browser sends it to no server.
func (s *sessions) signInPath(ctx context.Context, who Identity) (string, error) {
	secret, err := s.signIns.issue(ctx, who, time.Now().Add(signInLifetime))
	if err != nil {
		return "", err
	}
	return "/#ticket=" + secret, nil
}

// identify returns who the request's session belongs to. It fails with ErrUnknown unless both the cookie and the key are right.
func (s *sessions) identify(ctx context.Context, r *http.Request) (Identity, error) {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return Identity{}, ErrUnknown
	}
	found, err := s.active.read(ctx, cookie.Value)
	if err != nil {
		return Identity{}, err
	}
	if subtle.ConstantTimeCompare([]byte(found.Key), []byte(r.Header.Get(sessionKeyHeader))) != 1 {
		return Identity{}, ErrUnknown
	}
	return found.Who, nil
}

// end ends the session of the request's cookie, if there is one. It needs no key, since a page may have lost that.
func (s *sessions) end(r *http.Request) error {
	cookie, err := r.Cookie(cookieName(r))
	if errors.Is(err, http.ErrNoCookie) {
		return nil
	}
	if _, err := s.active.redeem(r.Context(), cookie.Value); err != nil && !errors.Is(err, ErrUnknown) {
		return err
	}
	return nil
}

func hasSession(r *http.Request) bool { return r.Header.Get(sessionKeyHeader) != "" }

// cookieName includes the port, since two consoles on one host must not share a cookie.
func cookieName(r *http.Request) string { return "agentshim-" + (&url.URL{Host: r.Host}).Port() }

func setCookie(w http.ResponseWriter, r *http.Request, settings *config.Settings, cookie http.Cookie) {
	cookie.Path = "/"
	cookie.HttpOnly = true
	cookie.Secure = strings.HasPrefix(httpio.BaseURL(settings, r), "https:")
	http.SetCookie(w, &cookie)
}
