package client

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
)

func expiredLogin(tokenURL string) Login {
	return Login{
		OAuthClient: api.OAuthClient{ClientID: "client", TokenURL: tokenURL},
		Token:       &oauth2.Token{AccessToken: "old", RefreshToken: "once", Expiry: time.Unix(1, 0)},
	}
}

func TestWhichTokenIsUsed(t *testing.T) {
	settings := config.Settings{DataDir: t.TempDir(), URL: "https://one.example.com"}
	want := func(settings config.Settings, want string) {
		t.Helper()
		if token, err := NewCredentials(&settings).Token(t.Context()); token != want || err != nil {
			t.Errorf("got %q (%v), want %q", token, err, want)
		}
	}
	// This is a login as release 5a2fc7a stored it.
	stored := `{"clientId":"c","audience":"a","deviceUrl":"d","tokenUrl":"t","scopes":["openid"],"token":{"access_token":"stored"}}`
	testenv.Write(t, NewCredentials(&settings).loginFile, stored)

	want(settings, "stored")
	want(config.Settings{DataDir: settings.DataDir, URL: settings.URL, Token: "given"}, "given")
	want(config.Settings{DataDir: settings.DataDir, URL: "https://two.example.com"}, "")
	testenv.Must(t, NewCredentials(&settings).Forget())
	want(settings, "")
}

func TestConcurrentCallersRefreshALoginOnce(t *testing.T) {
	var refreshes atomic.Int32
	provider := newTestClient(t, func(w http.ResponseWriter, r *http.Request) {
		refreshes.Add(1)
		respond(http.StatusOK, "application/json", `{"access_token":"new","expires_in":3600}`)(w, r)
	})
	credentials := NewCredentials(&config.Settings{DataDir: t.TempDir()})
	testenv.Must(t, credentials.Save(expiredLogin(provider.URL)))
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if token, err := credentials.Token(t.Context()); token != "new" {
				t.Errorf("got %q (%v)", token, err)
			}
		})
	}
	callers.Wait()
	if refreshes.Load() != 1 {
		t.Errorf("the login was refreshed %d times", refreshes.Load())
	}
}

func TestARevokedLoginSaysToSignInAgain(t *testing.T) {
	provider := newTestClient(t, respond(http.StatusBadRequest, "application/json", `{"error":"invalid_grant"}`))
	credentials := NewCredentials(&config.Settings{DataDir: t.TempDir()})
	testenv.Must(t, credentials.Save(expiredLogin(provider.URL)))
	if _, err := credentials.Token(t.Context()); err == nil || !strings.Contains(err.Error(), "agentshim login") {
		t.Errorf("got %v", err)
	}
}

func TestSignInNeedsTheDeviceFlow(t *testing.T) {
	for _, gateway := range []http.HandlerFunc{http.NotFound, respond(http.StatusOK, "application/json", `{"clientId":"c"}`)} {
		if _, err := newTestClient(t, gateway).SignIn(t.Context(), nil); !errors.Is(err, errNoDeviceFlow) {
			t.Errorf("got %v", err)
		}
	}
}
