package e2e_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/tools/rig"
)

func signInRig(t *testing.T) (*rig.Rig, *rig.Provider) {
	t.Parallel()
	r := rig.New(t).StandIn()
	r.Env["SHIM_ISOLATION"] = "context"
	withFile(r, "SHIM_CALLERS_FILE", "callers:\n  - {group: engineers, daily_tokens: 200}\n")
	return r, r.WithProvider()
}

func TestTheSDKSignsInAndOnlyGoodTokensPass(t *testing.T) {
	r, provider := signInRig(t)
	serve := r.Serve()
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
	status, _ := read(t, send(t, http.MethodGet, serve.URL+"/whoami", "", bearer(provider.Token(rig.Args{"groups": []string{"sales"}}))))
	rig.Equal(t, status, http.StatusForbidden)
}

func TestLoginSignsTheCommandLineInAndKeepsItSo(t *testing.T) {
	r, provider := signInRig(t)
	provider.Lifetime = 9 * time.Second // near enough to its end that each command refreshes it
	remote := rig.Env{"SHIM_URL": r.Serve().URL, "SHIM_TOKEN": ""}
	r.Run(remote, "jobs").Want(t, 2, "agentshim login")
	r.Run(remote, "login").Want(t, 0, "ABCD-EFGH", "Signed in as person@example.com")
	r.Run(remote, "ask", "claude", "[[say signed in]]").Want(t, 0, "signed in")
	r.Run(remote, "usage").Want(t, 0, "person@example.com")
	r.Run(remote, "login", "--forget").Want(t, 0)
	r.Run(remote, "jobs").Want(t, 2, "agentshim login")
}
