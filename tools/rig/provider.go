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
	t   testenv.T
	key atomic.Pointer[jose.JSONWebKey]
	// grants holds the form that asked for each code, device code and refresh token. Each works once.
	grants sync.Map
	// Lifetime is that of the tokens that it gives out.
	Lifetime time.Duration
}

// The client and the audience that a Provider knows.
const (
	ClientID = "agentshim-client"
	Audience = "agentshim-api"
)

// WithProvider starts a provider, and points the rig's gateways at it.
func (r *Rig) WithProvider() *Provider {
	p := &Provider{t: r.T, Lifetime: time.Hour}
	mux := http.NewServeMux()
	p.Rotate()
	server := httptest.NewServer(mux)
	r.T.Cleanup(server.Close)
	p.URL = server.URL
	r.Env = r.Env.With(Env{"SHIM_OIDC_ISSUER": p.URL, "SHIM_OIDC_AUDIENCE": Audience, "SHIM_OIDC_CLIENT_ID": ClientID})
	serve := func(path string, answer func(*http.Request) Args) {
		mux.HandleFunc(path, func(w http.ResponseWriter, request *http.Request) {
			document := answer(request)
			w.Header().Set("Content-Type", "application/json")
			if document["error"] != nil {
				w.WriteHeader(http.StatusBadRequest)
			}
			_ = json.NewEncoder(w).Encode(document)
		})
	}
	serve("/.well-known/openid-configuration", func(*http.Request) Args {
		return Args{
			"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token", "jwks_uri": p.URL + "/keys",
			"device_authorization_endpoint": p.URL + "/device", "scopes_supported": []string{"openid", "email", "offline_access"},
		}
	})
	serve("/keys", func(*http.Request) Args { return Args{"keys": []any{p.key.Load().Public()}} })
	serve("/device", func(*http.Request) Args {
		return Args{"device_code": p.grant(nil), "user_code": "ABCD-EFGH", "verification_uri": p.URL + "/confirm", "interval": 1, "expires_in": 60}
	})
	serve("/token", p.exchange)
	mux.HandleFunc("/authorize", func(w http.ResponseWriter, request *http.Request) {
		asked := request.URL.Query()
		http.Redirect(w, request, asked.Get("redirect_uri")+"?"+url.Values{"code": {p.grant(asked)}, "state": asked["state"]}.Encode(), http.StatusFound)
	})
	return p
}

func (p *Provider) grant(asked url.Values) string {
	code := rand.Text()
	p.grants.Store(code, asked)
	return code
}

func (p *Provider) exchange(r *http.Request) Args {
	stored, known := p.grants.LoadAndDelete(r.FormValue("code") + r.FormValue("device_code") + r.FormValue("refresh_token"))
	asked, _ := stored.(url.Values)
	proof := sha256.Sum256([]byte(r.FormValue("code_verifier")))
	if !known || r.FormValue("client_id") != ClientID || asked != nil && asked.Get("code_challenge") != base64.RawURLEncoding.EncodeToString(proof[:]) {
		return Args{"error": "invalid_grant"}
	}
	return Args{"access_token": p.Token(nil), "token_type": "Bearer", "expires_in": p.Lifetime.Seconds(), "refresh_token": p.grant(nil)}
}

// Rotate replaces the signing key.
func (p *Provider) Rotate() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(p.t, err)
	p.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"})
}

// Token signs the person's claims, with changes laid over them.
func (p *Provider) Token(changes Args) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: p.key.Load()}, nil)
	testenv.Must(p.t, err)
	token, err := jwt.Signed(signer).Claims(merge(Args{
		"iss": p.URL, "aud": Audience, "sub": "subject-1", "email": "person@example.com", "groups": []string{"engineers"}, "exp": time.Now().Add(p.Lifetime).Unix(),
	}, []Args{changes})).Serialize()
	testenv.Must(p.t, err)
	return token
}
