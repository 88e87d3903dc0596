package auth

import (
	"net/http"
	"testing"
)

func TestMCPClientsAreSentToTheProviderItself(t *testing.T) {
	issuer := newIssuer(t)
	settings := issuer.settings("[{group: staff}]")
	const metadata = "GET " + resourceMetadataPath + "/mcp"
	f := newFixtureWith(t, settings)
	wantResponse(t, f.do(metadata, "", nil), http.StatusOK, `"authorization_servers":["`+issuer.url+`"]`)
	wantResponse(t, f.do("GET /.well-known/oauth-authorization-server", "", nil), http.StatusNotFound, "")

	settings.OIDCAuthServer = "https://id.example.com/oauth21"
	wantResponse(t, f.do(metadata, "", nil), http.StatusOK, `"authorization_servers":["https://id.example.com/oauth21"]`)
	wantResponse(t, f.do("GET /name", "", bearer(issuer.token(nil))), http.StatusOK, "person")
	wantResponse(t, f.do("GET /name", "", bearer(issuer.token(claims{"iss": settings.OIDCAuthServer}))), http.StatusUnauthorized, "")
}
