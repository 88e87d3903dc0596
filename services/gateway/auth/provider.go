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

// ErrProviderAway means that a token could not be checked.
var ErrProviderAway = errors.New("the identity provider cannot be reached: try again, or see the gateway's log")

// Provider is the team's identity provider. It is first asked when it is needed, so a gateway can start without it.
type Provider struct {
	settings *config.Settings

	mu       sync.Mutex
	verifier *oidc.IDTokenVerifier
	metadata Metadata
	// failedAt keeps callers from queueing up behind a provider that is down.
	failedAt time.Time
}

// Metadata is the part of a provider's discovery document that clients need.
type Metadata struct {
	Issuer        string   `json:"issuer"`
	Authorization string   `json:"authorization_endpoint"`
	Token         string   `json:"token_endpoint"`
	Device        string   `json:"device_authorization_endpoint,omitempty"`
	Keys          string   `json:"jwks_uri"`
	Scopes        []string `json:"scopes_supported"`
}

func (p *Provider) discover(ctx context.Context) (*oidc.IDTokenVerifier, Metadata, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.verifier == nil && time.Since(p.failedAt) > time.Second {
		ctx := oidc.ClientContext(context.WithoutCancel(ctx), &http.Client{Timeout: 10 * time.Second})
		provider, err := oidc.NewProvider(ctx, p.settings.OIDCIssuer)
		if err == nil {
			err = provider.Claims(&p.metadata)
		}
		if err != nil {
			p.failedAt = time.Now()
			slog.ErrorContext(ctx, "cannot use SHIM_OIDC_ISSUER", "error", err)
		} else {
			// It fetches the keys again when a token is signed with one that it does not know.
			p.verifier = provider.Verifier(&oidc.Config{ClientID: p.settings.OIDCAudience})
		}
	}
	if p.verifier == nil {
		return nil, Metadata{}, ErrProviderAway
	}
	return p.verifier, p.metadata, nil
}

// Metadata has in Scopes those that a client is to ask for.
func (p *Provider) Metadata(ctx context.Context) (Metadata, error) {
	_, metadata, err := p.discover(ctx)
	offered := metadata.Scopes
	metadata.Scopes = p.settings.OIDCScopes
	if len(metadata.Scopes) == 0 {
		metadata.Scopes = append([]string{"openid"}, slices.DeleteFunc([]string{"profile", "email", "groups", "offline_access"},
			func(scope string) bool { return !slices.Contains(offered, scope) })...)
	}
	return metadata, err
}

func (p *Provider) verify(ctx context.Context, raw string) (Identity, error) {
	verifier, _, err := p.discover(ctx)
	if err != nil {
		return Identity{}, err
	}
	var claims map[string]any
	token, err := verifier.Verify(ctx, raw)
	if err == nil {
		err = token.Claims(&claims)
	}
	if err != nil || token.Subject == "" {
		slog.InfoContext(ctx, "a token was refused", "error", err)
		return Identity{}, ErrUnknown
	}
	email, _ := claims["email"].(string)
	username, _ := claims["preferred_username"].(string)
	// Only the subject is sure never to pass to another person, and only within its issuer.
	issuer := sha256.Sum256([]byte(token.Issuer))
	return Identity{
		Subject: fmt.Sprintf("oidc:%x:%s", issuer[:4], token.Subject), Name: job.OneLine(cmp.Or(email, username, token.Subject), 128),
		Groups: claimValues(claims, p.settings.OIDCClaim), Expires: token.Expiry,
	}, nil
}

// claimValues reads a claim that is a text or a list, and may lie inside another, as realm_access.roles does.
func claimValues(claims map[string]any, name string) (values []string) {
	switch value := claims[name].(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			values = append(values, fmt.Sprint(item))
		}
	case nil:
		outer, inner, _ := strings.Cut(name, ".")
		if nested, ok := claims[outer].(map[string]any); ok {
			return claimValues(nested, inner)
		}
	}
	return values
}
