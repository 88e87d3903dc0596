package rig

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// Vendor is what sets one identity provider apart from the others, as its documentation describes it.
// In its functions, api is the address of the gateway's MCP endpoint.
type Vendor struct {
	Name string

	issuerPath string
	// scopes are those in the discovery document.
	scopes []string
	// sendsIssuer is RFC 9207.
	sendsIssuer     bool
	deviceNeedsPKCE bool
	// checksResource refuses a token request for a resource other than the API.
	checksResource bool
	// minimalMetadata leaves PKCE and registration out of the discovery document.
	minimalMetadata bool

	// settings are those of the vendor's recipe.
	settings func(api string) Env
	// audience chooses the access token's for a sign-in. It is empty for an opaque token.
	audience func(api string, request url.Values) (string, *oauthError)
}

func (v Vendor) metadata(origin string) Args {
	metadata := Args{}
	if v.sendsIssuer {
		metadata["authorization_response_iss_parameter_supported"] = true
	}
	if !v.minimalMetadata {
		metadata["code_challenge_methods_supported"] = []string{"S256"}
		metadata["registration_endpoint"] = origin + "/register"
	}
	return metadata
}

var standardScopes = []string{"openid", "profile", "email", "offline_access"}

// Keycloak ignores `resource` and `audience`, since a mapper sets the audience. It lists scopes that the client may not have.
var Keycloak = Vendor{
	Name:            "keycloak",
	issuerPath:      "/realms/team",
	scopes:          slices.Concat(standardScopes, []string{"service_account"}),
	sendsIssuer:     true,
	deviceNeedsPKCE: true,
	settings:        func(api string) Env { return Env{"SHIM_OIDC_AUDIENCE": api} },
	audience: func(api string, request url.Values) (string, *oauthError) {
		for scope := range strings.FieldsSeq(request.Get("scope")) {
			if !slices.Contains(standardScopes, scope) {
				return "", &oauthError{"invalid_scope", "Invalid scopes: " + request.Get("scope")}
			}
		}
		return api, nil
	},
}

// Auth0 has its Resource Parameter Compatibility Profile on, and so takes `resource` where there is no `audience`.
var Auth0 = Vendor{
	Name:        "auth0",
	issuerPath:  "/",
	scopes:      standardScopes,
	sendsIssuer: true,
	settings:    func(api string) Env { return Env{"SHIM_OIDC_AUDIENCE": api, "SHIM_OIDC_CLAIM": "permissions"} },
	audience: func(api string, request url.Values) (string, *oauthError) {
		audience := cmp.Or(request.Get("audience"), request.Get("resource"))
		if audience != "" && audience != api {
			return "", &oauthError{"access_denied", "Service not found: " + audience}
		}
		return audience, nil
	},
}

const (
	entraAppID = "11111111-2222-3333-4444-555555555555"
	graphAppID = "00000003-0000-0000-c000-000000000000"
)

// Entra is Entra ID's v2.0 endpoint. The scopes choose the audience, and `resource` must agree with them.
var Entra = Vendor{
	Name:            "entra",
	issuerPath:      "/tenant/v2.0",
	scopes:          standardScopes,
	checksResource:  true,
	minimalMetadata: true,
	settings: func(api string) Env {
		return Env{
			"SHIM_OIDC_AUDIENCE": entraAppID,
			"SHIM_OIDC_CLAIM":    "roles",
			"SHIM_OIDC_SCOPES":   "openid,profile,offline_access," + api + "/access",
		}
	},
	audience: func(api string, request url.Values) (string, *oauthError) {
		namesAPI := slices.Contains(strings.Fields(request.Get("scope")), api+"/access")
		if request.Has("resource") && (request.Get("resource") != api || !namesAPI) {
			return "", &oauthError{"invalid_target", "AADSTS9010010: the resource does not match the scopes: " + request.Encode()}
		}
		if !namesAPI {
			return graphAppID, nil
		}
		return entraAppID, nil
	},
}
