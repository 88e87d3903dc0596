package forge_test

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/forge"
	"github.com/agentshim/agentshim/pkg/forge/forgetest"
)

var mocks = map[string]func(testing.TB) *forgetest.Mock{
	"GitHub":    forgetest.GitHub,
	"GitHubApp": forgetest.GitHubApp,
	"GitLab":    forgetest.GitLab,
}

// site is a forge, and the product's client for it.
type site struct {
	forgetest.Forge
	settings *config.Settings
	client   forge.Client
}

func connect(t *testing.T, server forgetest.Forge) site { return connectWith(t, server, nil) }

// connectWith takes variables that replace the forge's own.
func connectWith(t *testing.T, server forgetest.Forge, changes map[string]string) site {
	t.Helper()
	env := server.Settings()
	env["SHIM_DATA_DIR"] = testenv.Dir(t)
	maps.Copy(env, changes)
	settings, err := config.Load(env)
	testenv.Must(t, err)
	client, err := forge.Open(settings, server.RepoURL(), http.DefaultTransport)
	testenv.Must(t, err)
	return site{Forge: server, settings: settings, client: client}
}

// pushURL has the login with which the product's git would push.
func (s site) pushURL(t *testing.T) string {
	t.Helper()
	token, err := forge.AppToken(t.Context(), s.settings, s.RepoURL(), http.DefaultTransport)
	testenv.Must(t, err)
	if token == "" {
		token = s.settings.GitToken
	}
	address, err := url.Parse(s.RepoURL())
	testenv.Must(t, err)
	address.User = url.UserPassword("x-access-token", token)
	return address.String()
}

// push makes branches with one commit, which changes the README.
func (s site) push(t *testing.T, branches ...string) {
	t.Helper()
	work := testenv.Dir(t)
	testenv.Git(t, work, "clone", "-q", s.pushURL(t), ".")
	testenv.Commit(t, work, map[string]string{"README.md": "# " + branches[0] + "\nSecond line\n"})
	args := []string{"push", "-q", "origin"}
	for _, branch := range branches {
		args = append(args, "HEAD:refs/heads/"+branch)
	}
	testenv.Git(t, work, args...)
}

func proposal(branch string) forge.PullRequest {
	return forge.PullRequest{Branch: branch, Base: "main", Title: "Mend " + branch, Body: "It was broken."}
}

// open opens a pull request from a branch that exists.
func (s site) open(t *testing.T, branch string) forge.PullRequest {
	t.Helper()
	pull, err := s.client.Create(t.Context(), proposal(branch))
	testenv.Must(t, err)
	return pull
}

func (s site) get(t *testing.T, number int64) forge.PullRequest {
	t.Helper()
	pull, err := s.client.Get(t.Context(), number)
	testenv.Must(t, err)
	return pull
}

func (s site) comments(t *testing.T, number int64) []forge.Comment {
	t.Helper()
	comments, err := s.client.Comments(t.Context(), number)
	testenv.Must(t, err)
	return comments
}

func (s site) failedChecks(t *testing.T, number int64) []forge.Check {
	t.Helper()
	checks, err := s.client.FailedChecks(t.Context(), s.get(t, number))
	testenv.Must(t, err)
	return checks
}

// equal leaves out MayConflict, which a forge works out in its own time.
func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(forge.PullRequest{}), cmpopts.IgnoreFields(forge.PullRequest{}, "MayConflict"))
	if diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func refusal(t *testing.T, err error) *forge.Error {
	t.Helper()
	refused, ok := errors.AsType[*forge.Error](err)
	if !ok {
		t.Fatalf("got %v, want a forge's refusal", err)
	}
	return refused
}
