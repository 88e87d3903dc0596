package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	providerTimeout = 10 * time.Second
	// After a failed discovery, calls fail at once for this long, so that they do not queue up behind a provider that is down.
	discoveryPause = time.Second
)

var errProviderUnavailable = errors.New("the identity provider cannot be reached: try again, or see the gateway's log")

// provider is the team's OIDC identity provider. It is first asked when it is needed, so a gateway can start without it.
type provider struct {
	settings *config.Settings

	mu         sync.Mutex
	discovered *discoveredProvider
	failedAt   time.Time
}

type discoveredProvider struct {
	// verifier fetches the provider's keys again when a token is signed with an unknown one.
	verifier *oidc.IDTokenVerifier
	metadata providerMetadata
}

// providerMetadata is the part of a provider's discovery document that clients need.
type providerMetadata struct {
	Issuer           string   `json:"issuer"`
	AuthorizationURL string   `json:"authorization_endpoint"`
	TokenURL         string   `json:"token_endpoint"`
	DeviceURL        string   `json:"device_authorization_endpoint"`
	KeysURL          string   `json:"jwks_uri"`
	Scopes           []string `json:"scopes_supported"`
}

func (p *provider) discover(ctx context.Context) (*discoveredProvider, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.discovered != nil {
		return p.discovered, nil
	}
	if time.Since(p.failedAt) <= discoveryPause {
		return nil, errProviderUnavailable
	}
	discovered, err := fetchProvider(ctx, p.settings)
	if err != nil {
		p.failedAt = time.Now()
		slog.ErrorContext(ctx, "cannot use SHIM_OIDC_ISSUER", "error", job.OneLine(err.Error(), maxDetailChars),
			"remedy", "let the gateway reach it, and spell it as the `issuer` in the provider's discovery document, with any final slash")
		return nil, errProviderUnavailable
	}
	p.discovered = discovered
	return discovered, nil
}

func fetchProvider(ctx context.Context, settings *config.Settings) (*discoveredProvider, error) {
	// The result serves all later requests, so it must not end with this one.
	ctx = oidc.ClientContext(context.WithoutCancel(ctx), &http.Client{Timeout: providerTimeout})
	remote, err := oidc.NewProvider(ctx, settings.OIDCIssuer)
	if err != nil {
		return nil, err
	}
	discovered := &discoveredProvider{verifier: remote.Verifier(&oidc.Config{ClientID: settings.OIDCAudience})}
	if err := remote.Claims(&discovered.metadata); err != nil {
		return nil, err
	}
	return discovered, nil
}

// metadata returns the provider's endpoints. Its Scopes are those that a client is to ask for.
func (p *provider) metadata(ctx context.Context) (providerMetadata, error) {
	discovered, err := p.discover(ctx)
	if err != nil {
		return providerMetadata{}, err
	}
	metadata := discovered.metadata
	metadata.Scopes = p.settings.OIDCScopes
	if len(metadata.Scopes) == 0 {
		metadata.Scopes = defaultScopes(discovered.metadata.Scopes)
	}
	return metadata, nil
}

func defaultScopes(offered []string) []string {
	scopes := []string{"openid"}
	for _, scope := range []string{"profile", "email", "groups", "offline_access"} {
		if slices.Contains(offered, scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

// verify fails with ErrUnknown unless the provider has issued the token for our audience, and it has not expired.
func (p *provider) verify(ctx context.Context, rawToken string) (Identity, error) {
	discovered, err := p.discover(ctx)
	if err != nil {
		return Identity{}, err
	}
	token, err := discovered.verifier.Verify(ctx, rawToken)
	if err != nil {
		return Identity{}, explainBadJWT(p.settings, rawToken, err)
	}
	var claims map[string]any
	if err := token.Claims(&claims); err != nil {
		return Identity{}, explainBadJWT(p.settings, rawToken, err)
	}
	if token.Subject == "" {
		return Identity{}, refuseNoSubject(claims)
	}
	email, _ := claims["email"].(string)
	username, _ := claims["preferred_username"].(string)
	// Only the subject is sure never to pass to another person, and only within its issuer.
	issuer := sha256.Sum256([]byte(token.Issuer))
	return Identity{
		Subject:       fmt.Sprintf("oidc:%x:%s", issuer[:4], token.Subject),
		Name:          job.OneLine(cmp.Or(email, username, token.Subject), 128),
		Groups:        claimValues(claims, p.settings.OIDCClaim),
		Expires:       token.Expiry,
		GroupsOmitted: omitsClaim(claims, p.settings.OIDCClaim),
	}, nil
}

// omitsClaim reports whether a token says that a claim's values are to be found elsewhere, as Entra ID's do if there are too many.
// OpenID Connect Core, section 5.6.2, defines _claim_names. Entra ID sends hasgroups in its place in the implicit flow.
func omitsClaim(claims map[string]any, name string) bool {
	elsewhere, _ := claims["_claim_names"].(map[string]any)
	return elsewhere[name] != nil || (name == "groups" && claims["hasgroups"] != nil)
}

// claimValues reads a claim that is a text or a list. A name with dots may lead into other claims, as realm_access.roles does.
func claimValues(claims map[string]any, name string) []string {
	switch value := claims[name].(type) {
	case string:
		return []string{value}
	case []any:
		var values []string
		for _, item := range value {
			values = append(values, fmt.Sprint(item))
		}
		return values
	case nil:
		outer, inner, _ := strings.Cut(name, ".")
		if nested, ok := claims[outer].(map[string]any); ok {
			return claimValues(nested, inner)
		}
	}
	return nil
}
