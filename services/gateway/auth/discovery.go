package auth

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

const resourceMetadataPath = "/.well-known/oauth-protected-resource"

var grantTypes = []string{"authorization_code", "refresh_token"}

// discovery serves what clients need to find the identity provider.
// The sign-in itself is between the client and the provider, which also checks the redirect address.
type discovery struct {
	settings *config.Settings
	provider *provider
}

// document makes a JSON document from the gateway's base URL and the provider's metadata.
type document func(baseURL string, metadata providerMetadata) any

func (d discovery) addRoutes(mux *http.ServeMux) {
	mux.Handle("GET "+resourceMetadataPath, d.serve(d.resourceMetadata("")))
	mux.Handle("GET "+resourceMetadataPath+"/mcp", d.serve(d.resourceMetadata("/mcp")))
	mux.Handle("GET /oauth/client", d.serve(d.oauthClient))
	if d.registersClients() {
		mux.Handle("GET /.well-known/oauth-authorization-server", d.serve(serverMetadata))
		mux.HandleFunc("POST /oauth/register", d.register)
	}
}

// registersClients reports whether we stand in for the provider's registration of clients, which few providers open to all.
// We then name ourselves as the authorization server, with the provider's endpoints, and give every client the operator's one ID.
// It is off by default: a client that compares the provider's `iss` or its endpoints with our name refuses to sign in.
func (d discovery) registersClients() bool {
	return d.settings.OIDCClientID != "" && bool(d.settings.OIDCRegister)
}

func (d discovery) serve(build document) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		metadata, err := d.provider.metadata(r.Context())
		if err != nil {
			refuse(w, r, d.settings, err)
			return
		}
		httpio.WriteJSON(w, http.StatusOK, build(httpio.BaseURL(d.settings, r), metadata))
	})
}

// resourceMetadata is RFC 9728's document for the resource at that path.
func (d discovery) resourceMetadata(path string) document {
	return func(baseURL string, metadata providerMetadata) any {
		server := cmp.Or(d.settings.OIDCAuthServer, metadata.Issuer)
		if d.registersClients() {
			server = baseURL
		}
		return map[string]any{
			"resource":                 baseURL + path,
			"resource_name":            "agentshim",
			"authorization_servers":    []string{server},
			"scopes_supported":         metadata.Scopes,
			"bearer_methods_supported": []string{"header"},
		}
	}
}

// serverMetadata is RFC 8414's document.
func serverMetadata(baseURL string, metadata providerMetadata) any {
	return map[string]any{
		"issuer":                                baseURL,
		"authorization_endpoint":                metadata.AuthorizationURL,
		"token_endpoint":                        metadata.TokenURL,
		"registration_endpoint":                 baseURL + "/oauth/register",
		"jwks_uri":                              metadata.KeysURL,
		"scopes_supported":                      metadata.Scopes,
		"response_types_supported":              []string{"code"},
		"grant_types_supported":                 grantTypes,
		"code_challenge_methods_supported":      []string{"S256"},
		"token_endpoint_auth_methods_supported": []string{"none"},
	}
}

// oauthClient is for `agentshim login` and `agentshim connect`.
func (d discovery) oauthClient(_ string, metadata providerMetadata) any {
	return api.OAuthClient{
		ClientID:  d.settings.OIDCClientID,
		Audience:  d.settings.OIDCAudience,
		DeviceURL: metadata.DeviceURL,
		TokenURL:  metadata.TokenURL,
		Scopes:    metadata.Scopes,
	}
}

// register answers RFC 7591's request with the operator's client ID. It stores nothing.
func (d discovery) register(w http.ResponseWriter, r *http.Request) {
	var request struct {
		RedirectURIs []string `json:"redirect_uris"`
	}
	err := json.NewDecoder(io.LimitReader(r.Body, maxOpenBodyBytes)).Decode(&request)
	if err != nil || len(request.RedirectURIs) == 0 {
		httpio.WriteError(w, http.StatusBadRequest, "invalid_client_metadata")
		return
	}
	httpio.WriteJSON(w, http.StatusCreated, map[string]any{
		"client_id":                  d.settings.OIDCClientID,
		"redirect_uris":              request.RedirectURIs,
		"token_endpoint_auth_method": "none",
		"grant_types":                grantTypes,
		"response_types":             []string{"code"},
	})
}
