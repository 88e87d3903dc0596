package forge

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-github/v88/github"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// app signs in as a GitHub App, with tokens that hold for one repository and for an hour.
type app struct {
	id    int64
	key   string
	place config.ForgePlace
	next  http.RoundTripper
}

// installations hold the tokens, and get new ones before those expire. The size is positive, so there is no error.
var installations, _ = lru.New[installationKey, *ghinstallation.Transport](1024)

type installationKey struct {
	id    int64
	key   string
	place config.ForgePlace
}

// appFor returns nil unless the operator has an App, and the repository is on GitHub.
func appFor(settings *config.Settings, place config.ForgePlace, next http.RoundTripper) *app {
	if settings.GitHubAppKey == "" || place.Kind != config.GitHub {
		return nil
	}
	return &app{id: int64(settings.GitHubAppID), key: settings.GitHubAppKey, place: place, next: next}
}

// AppToken returns the password with which git reaches a repository as the operator's GitHub App, or "" if there is none.
func AppToken(ctx context.Context, settings *config.Settings, address string, transport http.RoundTripper) (string, error) {
	place, _ := settings.ForgeOf(address) // One that is not known is not GitHub.
	a := appFor(settings, place, guard{next: transport})
	if a == nil {
		return "", nil
	}
	installation, err := a.installation(ctx)
	if err != nil {
		return "", err
	}
	token, err := installation.Token(ctx)
	if err != nil {
		a.forget()
	}
	return token, err
}

func (a *app) cacheKey() installationKey {
	return installationKey{id: a.id, key: a.key, place: a.place}
}

// forget is for a token or an installation that may have been revoked.
func (a *app) forget() { installations.Remove(a.cacheKey()) }

func (a *app) installation(ctx context.Context) (*ghinstallation.Transport, error) {
	if known, ok := installations.Get(a.cacheKey()); ok {
		return known, nil
	}
	asApp, err := ghinstallation.NewAppsTransport(a.next, a.id, []byte(a.key))
	if err != nil {
		return nil, job.Errorf(job.AuthError, "SHIM_GITHUB_APP_KEY must hold the App's private key, in PEM: %v", err)
	}
	asApp.BaseURL = strings.TrimSuffix(gitHubAPI(a.place), "/")
	api, err := newGitHubClient(a.place, asApp)
	if err != nil {
		return nil, err
	}
	owner, repo, _ := strings.Cut(a.place.Project, "/")
	found, _, err := api.Apps.GetRepositoryInstallation(ctx, owner, repo)
	if err != nil {
		return nil, fmt.Errorf("is the GitHub App installed on %s? %w", a.place.Project, err)
	}
	installation := ghinstallation.NewFromAppsTransport(asApp, found.GetID())
	installation.InstallationTokenOptions = &github.InstallationTokenOptions{Repositories: []string{repo}}
	installations.Add(a.cacheKey(), installation)
	return installation, nil
}

// RoundTrip tries once more with a new token if the one that it has is refused.
func (a *app) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := a.send(request)
	if !hasStatus(err, http.StatusUnauthorized) {
		return response, err
	}
	a.forget()
	again := request.Clone(request.Context())
	if request.GetBody != nil {
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return a.send(again)
}

func (a *app) send(request *http.Request) (*http.Response, error) {
	installation, err := a.installation(request.Context())
	if err != nil {
		return nil, err
	}
	return installation.RoundTrip(request)
}
