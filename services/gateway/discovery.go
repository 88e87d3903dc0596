package gateway

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/gateway/auth"
)

const resourcePath = "/.well-known/oauth-protected-resource"

// addDiscovery serves what MCP clients need to find the identity provider (RFC 9728, 8414 and 7591).
// The sign-in itself is between the client and the provider, which also checks the redirect address.
func (g *Gateway) addDiscovery(mux *http.ServeMux) {
	// Few providers let any client register. So we say that we are the authorization server, name the
	// provider's endpoints as ours, and give every client the one ID that the operator has registered.
	registers := g.settings.OIDCClientID != "" && bool(g.settings.OIDCRegister)
	serve := func(pattern string, document func(r *http.Request, base string, provider auth.Metadata) any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			provider, err := g.callers.Provider.Metadata(r.Context())
			if err != nil {
				g.turnAway(w, r, err)
				return
			}
			writeJSON(w, http.StatusOK, document(r, g.baseURL(r), provider))
		})
	}
	for _, resource := range []string{"", "/mcp"} {
		serve("GET "+resourcePath+resource, func(_ *http.Request, base string, provider auth.Metadata) any {
			if registers {
				provider.Issuer = base
			}
			return map[string]any{
				"resource": base + resource, "resource_name": "agentshim", "authorization_servers": []string{provider.Issuer},
				"scopes_supported": provider.Scopes, "bearer_methods_supported": []string{"header"},
			}
		})
	}
	// This one is for `agentshim login`.
	serve("GET /oauth/client", func(_ *http.Request, _ string, provider auth.Metadata) any {
		return api.OAuthClient{ClientID: g.settings.OIDCClientID, Audience: g.settings.OIDCAudience, DeviceURL: provider.Device, TokenURL: provider.Token, Scopes: provider.Scopes}
	})
	if !registers {
		return
	}
	grants := []string{"authorization_code", "refresh_token"}
	serve("GET /.well-known/oauth-authorization-server", func(_ *http.Request, base string, provider auth.Metadata) any {
		return map[string]any{
			"issuer": base, "authorization_endpoint": provider.Authorization, "token_endpoint": provider.Token, "registration_endpoint": base + "/oauth/register",
			"jwks_uri": provider.Keys, "scopes_supported": provider.Scopes, "response_types_supported": []string{"code"}, "grant_types_supported": grants,
			"code_challenge_methods_supported": []string{"S256"}, "token_endpoint_auth_methods_supported": []string{"none"},
		}
	})
	mux.HandleFunc("POST /oauth/register", func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Redirects []string `json:"redirect_uris"`
		}
		if json.NewDecoder(io.LimitReader(r.Body, 64<<10)).Decode(&asked) != nil || len(asked.Redirects) == 0 {
			writeError(w, http.StatusBadRequest, "invalid_client_metadata")
			return
		}
		writeJSON(w, http.StatusCreated, map[string]any{
			"client_id": g.settings.OIDCClientID, "redirect_uris": asked.Redirects, "token_endpoint_auth_method": "none", "grant_types": grants, "response_types": []string{"code"},
		})
	})
}
