package e2e_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func signInRig(t *testing.T, vendor rig.Vendor) (*rig.Rig, *rig.Provider) {
	t.Parallel()
	r := rig.New(t).StandIn()
	r.Env["SHIM_ISOLATION"] = "context"
	withFile(r, "SHIM_CALLERS_FILE", "callers:\n  - {group: engineers, daily_tokens: 200}\n")
	return r, r.WithProviderLike(vendor)
}

func TestTheSDKSignsInAndOnlyGoodTokensPass(t *testing.T) {
	r, provider := signInRig(t, rig.Keycloak)
	provider.AllowRedirect("http://127.0.0.1/callback")
	serve := r.Serve(rig.Env{"SHIM_OIDC_REGISTER": "true"}) // The SDK knows no client ID, and so has to register.
	talk := serve.SignedInClient().Talk("claude")
	talk.Say("[[note mine]]")
	provider.Rotate()
	talk.Via(serve.ClientAs(provider.Token(nil))).Recalls("mine")
	talk.Send("more").Want(t, "failed", "quota_exceeded")
	// Another person has the same group and address.
	talk.Via(serve.ClientAs(provider.Token(rig.Args{"sub": "subject-2"}))).Recalls("nothing")

	good := strings.Split(provider.Token(nil), ".")
	for name, token := range map[string]string{
		"wrong audience": provider.Token(rig.Args{"aud": "another-service"}),
		"expired":        provider.Token(rig.Args{"exp": time.Now().Add(-time.Minute).Unix()}),
		"no expiry":      provider.Token(rig.Args{"exp": nil}),
		"wrong issuer":   provider.Token(rig.Args{"iss": "https://id.example.com"}),
		"unsigned":       base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".",
		"other claims":   good[0] + "." + strings.Split(provider.Token(rig.Args{"sub": "x"}), ".")[1] + "." + good[2],
	} {
		if status, _ := read(t, send(t, http.MethodGet, serve.URL+"/whoami", "", bearer(token))); status != http.StatusUnauthorized {
			t.Errorf("a token with %s gets %d", name, status)
		}
		rig.Lacks(t, serve.Log(), token)
	}
	rig.Contains(t, serve.Log(), "the token is for another audience", "the token has expired", "the token is from another issuer")
	status, _ := read(t, send(t, http.MethodGet, serve.URL+"/whoami", "", bearer(provider.Token(rig.Args{"groups": []string{"sales"}}))))
	rig.Equal(t, status, http.StatusForbidden)
}

func TestLoginSignsTheCommandLineInAndKeepsItSo(t *testing.T) {
	r, provider := signInRig(t, rig.Keycloak)
	provider.Lifetime = 9 * time.Second // near enough to its end that each command refreshes it
	remote := rig.Env{"SHIM_URL": r.Serve().URL, "SHIM_TOKEN": ""}
	r.Run(remote, "jobs").Want(t, 2, "agentshim login")
	r.Run(remote, "login").Want(t, 0, "ABCD-EFGH", "Signed in as person@example.com")
	r.Run(remote, "ask", "claude", "[[say signed in]]").Want(t, 0, "signed in")
	r.Run(remote, "usage").Want(t, 0, "person@example.com")
	r.Run(remote, "login", "--forget").Want(t, 0)
	r.Run(remote, "jobs").Want(t, 2, "agentshim login")
}

func TestLoginAndTheConsoleSignInAtOtherKindsOfProvider(t *testing.T) {
	t.Parallel()
	for _, vendor := range []rig.Vendor{rig.Auth0, rig.Entra} {
		t.Run(vendor.Name, func(t *testing.T) {
			r, _ := signInRig(t, vendor)
			serve := r.Serve()
			r.Run(rig.Env{"SHIM_URL": serve.URL, "SHIM_TOKEN": ""}, "login").Want(t, 0, "Signed in as person@example.com")
			ticket := fmt.Sprintf(`{"ticket":%q}`, consoleTicket(t, serve))
			status, _ := read(t, send(t, http.MethodPost, serve.URL+"/console/session", ticket))
			rig.Equal(t, status, http.StatusOK)
		})
	}
}

func TestAFailedSignInSendsThePersonToTheLogWhichHasTheCause(t *testing.T) {
	t.Parallel()
	t.Run("the gateway refuses the token", func(t *testing.T) {
		r, _ := signInRig(t, rig.Entra)
		serve := r.Serve(rig.Env{"SHIM_OIDC_SCOPES": ""})
		r.Run(rig.Env{"SHIM_URL": serve.URL, "SHIM_TOKEN": ""}, "login").Want(t, 2, "the gateway refuses its token")
		rig.Contains(t, serve.Log(), "the token is for Microsoft Graph", "SHIM_OIDC_SCOPES")
	})
	t.Run("the provider refuses the request", func(t *testing.T) {
		r, _ := signInRig(t, rig.Auth0)
		serve := r.Serve(rig.Env{"SHIM_OIDC_AUDIENCE": "mistyped"})
		rig.Equal(t, consoleTicket(t, serve), "failed")
		rig.Contains(t, serve.Log(), "access_denied: Service not found: mistyped")
	})
}

// consoleTicket follows the redirects of a sign-in to the console, and returns the ticket that they end with.
func consoleTicket(t *testing.T, serve *rig.Service) string {
	jar, err := cookiejar.New(nil)
	testenv.Must(t, err)
	response, err := (&http.Client{Jar: jar}).Get(serve.URL + "/console/sign-in")
	testenv.Must(t, err)
	defer response.Body.Close()
	return strings.TrimPrefix(response.Request.URL.Fragment, "ticket=")
}

func TestConnectFallsBackOnATokenWhereItCannotSignIn(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	withoutProvider := rig.Env{"SHIM_URL": r.Serve().URL, "SHIM_TOKEN": ""}
	ran := r.Run(withoutProvider, "connect", "claude")
	ran.Want(t, 0, "Bearer ${SHIM_TOKEN}")
	rig.Lacks(t, ran.Err, "sign in")
	unreachable := rig.Env{"SHIM_URL": "http://" + testenv.FreeAddress(), "SHIM_TOKEN": ""}
	r.Run(unreachable, "connect", "claude").Want(t, 0, "Bearer ${SHIM_TOKEN}", "did not say how to sign in")
}
