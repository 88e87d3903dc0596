package rig

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/agentshim/agentshim/internal/testenv"
)

// Provider is an OpenID provider at which one person is always signed in, and agrees to everything.
// It has one public client, and lets no other register.
type Provider struct {
	URL string
	// Lifetime is how long its access tokens are valid.
	Lifetime time.Duration

	t   testenv.T
	key atomic.Pointer[jose.JSONWebKey]
	// grants maps each unused authorization code, device code and refresh token to the url.Values that newGrant was given.
	grants sync.Map
}

// The client and the audience that a Provider knows.
const (
	ClientID = "agentshim-client"
	Audience = "agentshim-api"
)

// WithProvider starts a provider, and points the rig's gateways at it.
func (r *Rig) WithProvider() *Provider {
	p := &Provider{t: r.T, Lifetime: time.Hour}
	p.Rotate()
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/openid-configuration", p.serveConfiguration)
	mux.HandleFunc("/keys", p.serveKeys)
	mux.HandleFunc("/authorize", p.serveAuthorization)
	mux.HandleFunc("/device", p.serveDeviceCode)
	mux.HandleFunc("/token", p.serveToken)
	server := httptest.NewServer(mux)
	r.T.Cleanup(server.Close)
	p.URL = server.URL
	r.Env = r.Env.With(Env{"SHIM_OIDC_ISSUER": p.URL, "SHIM_OIDC_AUDIENCE": Audience, "SHIM_OIDC_CLIENT_ID": ClientID})
	return p
}

func (p *Provider) serveConfiguration(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, Args{
		"issuer":                        p.URL,
		"authorization_endpoint":        p.URL + "/authorize",
		"device_authorization_endpoint": p.URL + "/device",
		"token_endpoint":                p.URL + "/token",
		"jwks_uri":                      p.URL + "/keys",
		"scopes_supported":              []string{"openid", "email", "offline_access"},
	})
}

func (p *Provider) serveKeys(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, Args{"keys": []any{p.key.Load().Public()}})
}

func (p *Provider) serveAuthorization(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	answer := url.Values{"code": {p.newGrant(query)}, "state": query["state"]}
	http.Redirect(w, r, query.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

func (p *Provider) serveDeviceCode(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, Args{
		"device_code":      p.newGrant(nil),
		"user_code":        "ABCD-EFGH",
		"verification_uri": p.URL + "/confirm",
		"interval":         1,
		"expires_in":       60,
	})
}

func (p *Provider) serveToken(w http.ResponseWriter, r *http.Request) {
	if !p.redeemGrant(r) {
		writeJSON(w, http.StatusBadRequest, Args{"error": "invalid_grant"})
		return
	}
	writeJSON(w, http.StatusOK, Args{
		"access_token":  p.Token(nil),
		"token_type":    "Bearer",
		"expires_in":    p.Lifetime.Seconds(),
		"refresh_token": p.newGrant(nil),
	})
}

// newGrant returns a code that can be exchanged for a token once. For an authorization code, query is that of its request.
func (p *Provider) newGrant(query url.Values) string {
	code := rand.Text()
	p.grants.Store(code, query)
	return code
}

// redeemGrant uses up the grant in a token request, and reports whether it was valid. An authorization code needs PKCE.
func (p *Provider) redeemGrant(r *http.Request) bool {
	stored, known := p.grants.LoadAndDelete(r.FormValue("code") + r.FormValue("device_code") + r.FormValue("refresh_token"))
	if !known || r.FormValue("client_id") != ClientID {
		return false
	}
	query := stored.(url.Values)
	proof := sha256.Sum256([]byte(r.FormValue("code_verifier")))
	return query == nil || query.Get("code_challenge") == base64.RawURLEncoding.EncodeToString(proof[:])
}

func writeJSON(w http.ResponseWriter, status int, body Args) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// Rotate replaces the signing key.
func (p *Provider) Rotate() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(p.t, err)
	p.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"})
}

// Token returns an access token with the person's claims, and the changes laid over them.
func (p *Provider) Token(changes Args) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: p.key.Load()}, nil)
	testenv.Must(p.t, err)
	claims := Args{
		"iss":    p.URL,
		"aud":    Audience,
		"sub":    "subject-1",
		"email":  "person@example.com",
		"groups": []string{"engineers"},
		"exp":    time.Now().Add(p.Lifetime).Unix(),
	}
	token, err := jwt.Signed(signer).Claims(merge(claims, changes)).Serialize()
	testenv.Must(p.t, err)
	return token
}
