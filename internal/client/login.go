package client

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
)

const lockRetryInterval = 5 * time.Millisecond

var errNoDeviceFlow = errors.New("this gateway offers no sign-in by device: ask its operator for a token, or to set SHIM_OIDC_CLIENT_ID")

// Login is a sign-in to a gateway's identity provider. It is stored as JSON.
type Login struct {
	api.OAuthClient
	Token *oauth2.Token `json:"token,omitempty"`
}

// oauthConfig describes a public client, which has no secret.
func (l Login) oauthConfig() *oauth2.Config {
	return &oauth2.Config{
		ClientID: l.ClientID,
		Scopes:   l.Scopes,
		Endpoint: oauth2.Endpoint{DeviceAuthURL: l.DeviceURL, TokenURL: l.TokenURL, AuthStyle: oauth2.AuthStyleInParams},
	}
}

// OAuthClient asks the gateway how to sign in. The result has no ClientID if the gateway offers no sign-in.
func (c *Client) OAuthClient(ctx context.Context) (api.OAuthClient, error) {
	var found api.OAuthClient
	anonymous := &Client{URL: c.URL, HTTP: c.HTTP} // An old login must not get in the way.
	err := anonymous.fetch(ctx, http.MethodGet, "/oauth/client", nil, &found)
	if refused, ok := errors.AsType[*StatusError](err); ok && refused.Status == http.StatusNotFound {
		return api.OAuthClient{}, nil
	}
	return found, err
}

// SignIn signs in by the device flow (RFC 8628), which also works on a machine with no browser.
// It calls show with the page that the user has to open and the code to confirm there, and waits until they have.
func (c *Client) SignIn(ctx context.Context, show func(page, code string)) (Login, error) {
	oauthClient, err := c.OAuthClient(ctx)
	if err != nil {
		return Login{}, err
	}
	login := Login{OAuthClient: oauthClient}
	if login.ClientID == "" || login.DeviceURL == "" {
		return Login{}, errNoDeviceFlow
	}
	audience := oauth2.SetAuthURLParam("audience", login.Audience)
	device, err := login.oauthConfig().DeviceAuth(ctx, audience)
	var proof []oauth2.AuthCodeOption
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.ErrorCode == "invalid_request" {
		// PKCE is no part of the device flow, but Keycloak demands it here too of a client that must use PKCE.
		verifier := oauth2.GenerateVerifier()
		proof = append(proof, oauth2.VerifierOption(verifier))
		device, err = login.oauthConfig().DeviceAuth(ctx, audience, oauth2.S256ChallengeOption(verifier))
	}
	if err != nil {
		return Login{}, fmt.Errorf("the identity provider began no sign-in (%w): ask the operator to allow the device flow", err)
	}
	show(cmp.Or(device.VerificationURIComplete, device.VerificationURI), device.UserCode)
	login.Token, err = login.oauthConfig().DeviceAccessToken(ctx, device, proof...)
	return login, err
}

// Credentials are the user's for the gateway at SHIM_URL: SHIM_TOKEN, or else a stored login.
type Credentials struct {
	fixedToken string
	loginFile  string
}

// NewCredentials reads nothing yet. Each gateway has a login file of its own.
func NewCredentials(settings *config.Settings) Credentials {
	digest := sha256.Sum256([]byte(settings.URL))
	return Credentials{fixedToken: settings.Token, loginFile: filepath.Join(settings.StateDir(), fmt.Sprintf("login-%x.json", digest[:8]))}
}

// Token returns the bearer token, or "" if there is none. It refreshes a login that has expired.
func (c Credentials) Token(ctx context.Context) (string, error) {
	if c.fixedToken != "" {
		return c.fixedToken, nil
	}
	if _, err := os.Stat(c.loginFile); err != nil {
		return "", nil
	}
	// A refresh token may work only once, so no two processes may use it.
	lock := flock.New(c.loginFile + ".lock")
	if _, err := lock.TryLockContext(ctx, lockRetryInterval); err != nil {
		return "", err
	}
	defer lock.Close()
	token, err := c.loginToken(ctx)
	if err != nil {
		return "", fmt.Errorf("your login no longer works (%w): run `agentshim login`", err)
	}
	return token, nil
}

// loginToken must be called with the file locked.
func (c Credentials) loginToken(ctx context.Context) (string, error) {
	encoded, err := os.ReadFile(c.loginFile)
	if err != nil {
		return "", err
	}
	var login Login
	if err := json.Unmarshal(encoded, &login); err != nil {
		return "", err
	}
	if login.Token.Valid() {
		return login.Token.AccessToken, nil
	}
	login.Token, err = login.oauthConfig().TokenSource(ctx, login.Token).Token()
	if err != nil {
		return "", err
	}
	return login.Token.AccessToken, c.Save(login)
}

// Save replaces the stored login atomically.
func (c Credentials) Save(login Login) error {
	encoded, err := json.Marshal(login)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(c.loginFile), 0o700); err != nil {
		return err
	}
	temporary := c.loginFile + ".new"
	if err := os.WriteFile(temporary, encoded, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, c.loginFile)
}

// Forget deletes the stored login, if there is one.
func (c Credentials) Forget() error { return os.RemoveAll(c.loginFile) }
