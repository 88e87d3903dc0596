package client

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"

	"github.com/agentshim/agentshim/pkg/config"
)

// Login is how to sign in to a gateway's identity provider, and once that is done, the tokens.
type Login struct {
	ClientID  string        `json:"clientId"`
	Audience  string        `json:"audience"`
	DeviceURL string        `json:"deviceUrl"`
	TokenURL  string        `json:"tokenUrl"`
	Scopes    []string      `json:"scopes"`
	Token     *oauth2.Token `json:"token,omitempty"`
}

// OAuth returns the config for a public client.
func (l Login) OAuth() *oauth2.Config {
	return &oauth2.Config{ClientID: l.ClientID, Scopes: l.Scopes, Endpoint: oauth2.Endpoint{DeviceAuthURL: l.DeviceURL, TokenURL: l.TokenURL, AuthStyle: oauth2.AuthStyleInParams}}
}

// LoginFile is where the login for the gateway at SHIM_URL is kept. Each gateway has its own.
func LoginFile(settings *config.Settings) string {
	name := sha256.Sum256([]byte(settings.URL))
	return filepath.Join(settings.StateDir(), fmt.Sprintf("login-%x.json", name[:8]))
}

// Save replaces the file in one step.
func (l Login) Save(file string) error {
	encoded, err := json.Marshal(l)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file+".new", encoded, 0o600)); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// TokenFor returns SHIM_TOKEN, or else the stored login's token, refreshed if need be.
func TokenFor(settings *config.Settings) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		file := LoginFile(settings)
		if _, err := os.Stat(file); settings.Token != "" || err != nil {
			return settings.Token, nil
		}
		lock := flock.New(file + ".lock") // a refresh token may work only once
		if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
			return "", err
		}
		defer lock.Close()
		var login Login
		encoded, err := os.ReadFile(file)
		if err = errors.Join(err, json.Unmarshal(encoded, &login)); err == nil && !login.Token.Valid() {
			if login.Token, err = login.OAuth().TokenSource(ctx, login.Token).Token(); err == nil {
				err = login.Save(file)
			}
		}
		if err != nil {
			return "", fmt.Errorf("your login no longer works (%w): run `agentshim login`", err)
		}
		return login.Token.AccessToken, nil
	}
}
