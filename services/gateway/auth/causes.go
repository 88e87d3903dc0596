package auth

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/agentshim/agentshim/pkg/config"
)

// This file has the cause and the remedy of each refusal. No remedy advises accepting what a refused token holds,
// since the token may be forged, or be meant for another service.

const (
	entraV1IssuerPrefix = "https://sts.windows.net/"
	graphAppID          = "00000003-0000-0000-c000-000000000000"
	graphURL            = "https://graph.microsoft.com"

	// go-oidc has no error type for keys that it could not fetch.
	keyFetchFailure = "failed to verify signature: fetching keys"
)

// explainBadJWT says why the verifier has refused a token. It reads the token's claims unverified, and only to choose the words.
func explainBadJWT(settings *config.Settings, rawToken string, failure error) *refusal {
	refused := &refusal{answer: ErrUnknown, detail: failure.Error()}
	claims := unverifiedClaims(rawToken)
	issuer, _ := claims["iss"].(string)
	audiences := claimValues(claims, "aud")
	_, isExpired := errors.AsType[*oidc.TokenExpiredError](failure)
	switch {
	case claims == nil:
		return refuseUnknownToken(settings)
	case slices.Contains(audiences, graphAppID) || slices.Contains(audiences, graphURL):
		refused.cause = "the token is for Microsoft Graph"
		refused.remedy = "name a scope of the gateway's app registration in SHIM_OIDC_SCOPES, and run `agentshim connect` again"
		refused.detail = ""
	case issuer != settings.OIDCIssuer:
		refused.cause = "the token is from another issuer"
		refused.remedy = "sign in at the provider that SHIM_OIDC_ISSUER names, under that same address"
		if strings.HasPrefix(issuer, entraV1IssuerPrefix) && strings.HasSuffix(settings.OIDCIssuer, "/v2.0") {
			refused.cause = "the token is a v1.0 token of Entra ID"
			refused.remedy = "set api.requestedAccessTokenVersion to 2 in the manifest of the gateway's app registration"
		}
		refused.detail = fmt.Sprintf("SHIM_OIDC_ISSUER is %q, and the token says %q", settings.OIDCIssuer, issuer)
	case !slices.Contains(audiences, settings.OIDCAudience):
		refused.cause = "the token is for another audience"
		refused.remedy = "make the provider put SHIM_OIDC_AUDIENCE into its access tokens, as docs/sign-in.md describes"
		refused.detail = fmt.Sprintf("SHIM_OIDC_AUDIENCE is %q, and the token says %q", settings.OIDCAudience, audiences)
	case strings.HasPrefix(failure.Error(), keyFetchFailure):
		// The token may be good, and a 401 would make the client throw it away.
		refused.answer = errProviderUnavailable
		refused.cause = "the provider's keys cannot be fetched"
		refused.remedy = "let the gateway reach the jwks_uri in the provider's discovery document"
	case isExpired:
		return refuseExpired(failure.Error())
	default:
		refused.cause = "the token's signature or start time is not valid"
		refused.remedy = "make the provider sign with a key that it publishes, such as by RS256, and check the gateway's clock"
	}
	return refused
}

// unverifiedClaims returns nil if the token is no JWT.
func unverifiedClaims(rawToken string) map[string]any {
	_, rest, _ := strings.Cut(rawToken, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return nil
	}
	var claims map[string]any
	if err := json.Unmarshal(payload, &claims); err != nil {
		return nil
	}
	return claims
}

func refuseUnknownToken(settings *config.Settings) *refusal {
	if settings.OIDCIssuer == "" {
		return &refusal{
			answer: ErrUnknown,
			cause:  "the token is no caller's",
			remedy: "give the client a token from the settings or the callers file",
		}
	}
	return &refusal{
		answer: ErrUnknown,
		cause:  "the token is no caller's, and is not a signed JWT",
		remedy: "if it came from a sign-in, it is opaque or encrypted: make the provider issue JWTs for SHIM_OIDC_AUDIENCE, " +
			"as docs/sign-in.md describes. Otherwise give the client a token from the callers file",
	}
}

func refuseExpired(detail string) *refusal {
	return &refusal{
		answer: ErrUnknown,
		cause:  "the token has expired",
		remedy: "none if the client refreshes it. Otherwise sign in again, allow offline_access, and check the gateway's clock",
		detail: detail,
	}
}

func refuseExpiredSession(who Identity) *refusal {
	return refuseExpired(fmt.Sprintf("that of %q ended at %s", who.Name, who.Expires.UTC().Format(time.RFC3339)))
}

func refuseNoSubject(claims map[string]any) *refusal {
	return &refusal{
		answer: ErrUnknown,
		cause:  "the token names no subject",
		remedy: "make the provider put `sub` into its access tokens. In Keycloak, give the client the scope `basic`",
		detail: fmt.Sprintf("its claims are %q", slices.Sorted(maps.Keys(claims))),
	}
}

func refuseOmittedGroups(who Identity) *refusal {
	return &refusal{
		answer: errGroupsOmitted,
		cause:  "the provider has left the person's groups out of the token, as Entra ID does above 200 groups",
		remedy: "use app roles with SHIM_OIDC_CLAIM=roles, or have the provider send only the groups assigned to the application",
		detail: fmt.Sprintf("the person is %q", who.Name),
	}
}

func refuseNoRights(settings *config.Settings, who Identity) *refusal {
	if len(who.Groups) == 0 {
		return &refusal{
			answer: ErrNoRights,
			cause:  "the token lists no group",
			remedy: "put the person into a group, and make the provider list groups in the access token's claim that SHIM_OIDC_CLAIM names",
			detail: fmt.Sprintf("the person is %q, and SHIM_OIDC_CLAIM is %q", who.Name, settings.OIDCClaim),
		}
	}
	return &refusal{
		answer: ErrNoRights,
		cause:  "none of the person's groups is in the callers file",
		remedy: "if they should have access, add one of their groups to SHIM_CALLERS_FILE, spelled as in the token",
		detail: fmt.Sprintf("the person is %q, in %q", who.Name, who.Groups),
	}
}

func refuseForeignCallback() *refusal {
	return &refusal{
		answer: ErrUnknown,
		cause:  "a sign-in to the console was not begun in this browser, or took too long",
		remedy: "begin again, with the console open under SHIM_PUBLIC_URL",
	}
}

func refuseFailedSignIn(providerError string) *refusal {
	return &refusal{
		answer: ErrUnknown,
		cause:  "the provider did not complete a sign-in to the console",
		remedy: "check that SHIM_OIDC_CLIENT_ID is a public client, which this person may use with SHIM_OIDC_SCOPES and SHIM_OIDC_AUDIENCE",
		detail: providerError,
	}
}
