package rig

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/agentshim/agentshim/internal/testenv"
)

// ClientID is the one client that a Provider knows. It is public.
const ClientID = "agentshim-client"

// Provider is an OpenID provider at which one person is always signed in, and agrees to everything.
// Like the real ones, it lets no client register, compares redirect addresses exactly, demands PKCE, and takes each grant once.
type Provider struct {
	// Lifetime is how long its access tokens are valid.
	Lifetime time.Duration
	// ReusesRefreshTokens lets a refresh token work more than once, as Keycloak and Entra ID do by default.
	ReusesRefreshTokens bool
	// Refreshes counts the refresh tokens that have been exchanged.
	Refreshes atomic.Int32

	t      testenv.T
	vendor Vendor
	origin string
	// api is the gateway's MCP endpoint, under which the operator has registered it.
	api string
	key atomic.Pointer[jose.JSONWebKey]
	// redirects holds the allowed redirect addresses.
	redirects sync.Map
	// grants maps each unused authorization code, device code and refresh token to its grant.
	grants sync.Map
}

// grant is what the person has agreed to.
type grant struct {
	// kind is the grant_type that redeems it.
	kind string
	// request is the form that began the sign-in.
	request  url.Values
	audience string
}

// oauthError is an error response of RFC 6749.
type oauthError struct{ code, description string }

const deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"

// WithProvider is WithProviderLike for Keycloak.
func (r *Rig) WithProvider() *Provider { return r.WithProviderLike(Keycloak) }

// WithProviderLike starts a provider, and sets it and the rig's one gateway up as docs/sign-in.md says.
func (r *Rig) WithProviderLike(vendor Vendor) *Provider {
	listen := testenv.FreeAddress()
	p := &Provider{t: r.T, vendor: vendor, api: "http://" + listen + "/mcp", Lifetime: time.Hour}
	p.Rotate()
	p.AllowRedirect("http://" + listen + "/console/callback")
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+strings.TrimSuffix(vendor.issuerPath, "/")+"/.well-known/openid-configuration", p.serveConfiguration)
	mux.HandleFunc("GET /keys", p.serveKeys)
	mux.HandleFunc("GET /authorize", p.serveAuthorization)
	mux.HandleFunc("POST /device", p.serveDeviceCode)
	mux.HandleFunc("POST /token", p.serveToken)
	mux.HandleFunc("POST /register", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusForbidden, Args{"error": "insufficient_scope", "error_description": "registration is closed"})
	})
	server := httptest.NewServer(mux)
	r.T.Cleanup(server.Close)
	p.origin = server.URL
	r.Env = r.Env.With(Env{"SHIM_LISTEN": listen, "SHIM_OIDC_ISSUER": p.issuer(), "SHIM_OIDC_CLIENT_ID": ClientID}, vendor.settings(p.api))
	return p
}

// AllowRedirect registers a redirect address for the client.
func (p *Provider) AllowRedirect(address string) { p.redirects.Store(address, true) }

// AuthorizationURL is where a sign-in in a browser begins.
func (p *Provider) AuthorizationURL() string { return p.origin + "/authorize" }

func (p *Provider) issuer() string { return p.origin + p.vendor.issuerPath }

func (p *Provider) serveConfiguration(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, merge(Args{
		"issuer":                                p.issuer(),
		"authorization_endpoint":                p.AuthorizationURL(),
		"device_authorization_endpoint":         p.origin + "/device",
		"token_endpoint":                        p.origin + "/token",
		"jwks_uri":                              p.origin + "/keys",
		"scopes_supported":                      p.vendor.scopes,
		"response_types_supported":              []string{"code"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": []string{"RS256"},
		"token_endpoint_auth_methods_supported": []string{"client_secret_basic", "client_secret_post", "private_key_jwt"},
	}, p.vendor.metadata(p.origin)))
}

func (p *Provider) serveKeys(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, Args{"keys": []any{p.key.Load().Public()}})
}

func (p *Provider) serveAuthorization(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	redirect := query.Get("redirect_uri")
	if _, allowed := p.redirects.Load(redirect); !allowed || query.Get("client_id") != ClientID {
		http.Error(w, "unknown client or redirect_uri: "+r.URL.RawQuery, http.StatusBadRequest)
		return
	}
	answer := url.Values{"state": query["state"]}
	if p.vendor.sendsIssuer {
		answer.Set("iss", p.issuer())
	}
	code, refused := p.begin("authorization_code", query)
	if refused != nil {
		answer.Set("error", refused.code)
		answer.Set("error_description", refused.description)
	} else {
		answer.Set("code", code)
	}
	http.Redirect(w, r, redirect+"?"+answer.Encode(), http.StatusFound)
}

func (p *Provider) serveDeviceCode(w http.ResponseWriter, r *http.Request) {
	if r.PostFormValue("client_id") != ClientID {
		writeOAuthError(w, &oauthError{"invalid_client", "unknown client"})
		return
	}
	code, refused := p.begin(deviceGrant, r.PostForm)
	if refused != nil {
		writeOAuthError(w, refused)
		return
	}
	writeJSON(w, http.StatusOK, Args{
		"device_code":      code,
		"user_code":        "ABCD-EFGH",
		"verification_uri": p.origin + "/confirm",
		"interval":         1,
		"expires_in":       60,
	})
}

// begin checks the request for a sign-in, and returns the code for its grant.
func (p *Provider) begin(kind string, request url.Values) (string, *oauthError) {
	for name, values := range request {
		if len(values) > 1 {
			return "", &oauthError{"invalid_request", "duplicated parameter: " + name}
		}
	}
	needsPKCE := kind != deviceGrant || p.vendor.deviceNeedsPKCE
	if needsPKCE && request.Get("code_challenge_method") != "S256" {
		return "", &oauthError{"invalid_request", "missing parameter: code_challenge_method"}
	}
	audience, refused := p.vendor.audience(p.api, request)
	if refused != nil {
		return "", refused
	}
	return p.store(grant{kind: kind, request: request, audience: audience}), nil
}

func (p *Provider) store(g grant) string {
	code := rand.Text()
	p.grants.Store(code, g)
	return code
}

func (p *Provider) serveToken(w http.ResponseWriter, r *http.Request) {
	g, refused := p.redeem(r)
	if refused != nil {
		p.t.Logf("the provider refuses %v: %s", r.PostForm, refused.description) // Clients seldom show why.
		writeOAuthError(w, refused)
		return
	}
	if g.kind == "refresh_token" {
		p.Refreshes.Add(1)
	}
	answer := Args{"access_token": rand.Text(), "token_type": "Bearer", "expires_in": p.Lifetime.Seconds()}
	if g.audience != "" { // Otherwise the token is opaque.
		answer["access_token"] = p.Token(Args{"aud": g.audience})
	}
	if slices.Contains(strings.Fields(g.request.Get("scope")), "offline_access") {
		answer["refresh_token"] = p.store(grant{kind: "refresh_token", request: g.request, audience: g.audience})
	}
	writeJSON(w, http.StatusOK, answer)
}

// redeem uses up the grant in a token request.
func (p *Provider) redeem(r *http.Request) (grant, *oauthError) {
	if r.PostFormValue("client_id") != ClientID {
		return grant{}, &oauthError{"invalid_client", "unknown client"}
	}
	form := r.PostForm
	take := p.grants.LoadAndDelete
	if p.ReusesRefreshTokens && form.Get("grant_type") == "refresh_token" {
		take = p.grants.Load
	}
	stored, _ := take(cmp.Or(form.Get("code"), form.Get("device_code"), form.Get("refresh_token")))
	g, known := stored.(grant)
	if !known || g.kind != form.Get("grant_type") {
		return grant{}, &oauthError{"invalid_grant", "the grant is unknown, or has been used"}
	}
	if g.kind == "authorization_code" && form.Get("redirect_uri") != g.request.Get("redirect_uri") {
		return grant{}, &oauthError{"invalid_grant", "incorrect redirect_uri"}
	}
	challenge := g.request.Get("code_challenge")
	proof := sha256.Sum256([]byte(form.Get("code_verifier")))
	if g.kind != "refresh_token" && challenge != "" && challenge != base64.RawURLEncoding.EncodeToString(proof[:]) {
		return grant{}, &oauthError{"invalid_grant", "PKCE verification failed"}
	}
	if p.vendor.checksResource && form.Has("resource") && form.Get("resource") != p.api {
		return grant{}, &oauthError{"invalid_target", "unknown resource: " + form.Get("resource")}
	}
	return g, nil
}

func writeOAuthError(w http.ResponseWriter, refused *oauthError) {
	writeJSON(w, http.StatusBadRequest, Args{"error": refused.code, "error_description": refused.description})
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
	settings := p.vendor.settings(p.api)
	claims := Args{
		"iss":   p.issuer(),
		"aud":   settings["SHIM_OIDC_AUDIENCE"],
		"sub":   "subject-1",
		"email": "person@example.com",
		"exp":   time.Now().Add(p.Lifetime).Unix(),
	}
	claims[cmp.Or(settings["SHIM_OIDC_CLAIM"], "groups")] = []string{"engineers"}
	token, err := jwt.Signed(signer).Claims(merge(claims, changes)).Serialize()
	testenv.Must(p.t, err)
	return token
}
