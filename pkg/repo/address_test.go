package repo_test

import (
	"fmt"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

func TestARepositoryIsMatchedByHostAndWholeSegments(t *testing.T) {
	prefixes := []string{"https://git.example.com/app/", "git@git.example.com:team", "file:///srv/git"}
	for address, want := range map[string]bool{
		"https://git.example.com/app":                 true,
		"https://GIT.example.com:443/app/x.git":       true,
		"https://git.example.com/app.git/":            true,
		"ssh://git@git.example.com/team/x":            true,
		"git@git.example.com:team/x.git":              true,
		"file:///srv/git/a b":                         true,
		"https://git.example.com/application":         false,
		"https://git.example.com.evil.test/app/":      false,
		"http://git.example.com/app/x":                false,
		"https://git.example.com:8443/app/x":          false,
		"https://git.example.com/app/../secret":       false,
		"https://git.example.com/app/%2e%2e/secret":   false,
		"https://git.example.com/app/..;/secret":      false,
		"https://git.example.com/app/..git":           false,
		`https://git.example.com/app/\..\x`:           false,
		"https://git.example.com@evil.test/app/":      false,
		"https://user:pass@git.example.com/app/":      false,
		"https://git.example.com/app/x?y":             false,
		"ssh://-oProxyCommand=x@git.example.com/team": false,
		"ext::sh -c x":           false,
		"/srv/git/a":             false,
		"file://host/srv/git/a":  false,
		"file:///srv/git/../etc": false,
		"--upload-pack=x":        false,
		"":                       false,
	} {
		if got := repo.Under(address, prefixes); got != want {
			t.Errorf("%q is under the prefixes: %v, want %v", address, got, want)
		}
	}
}

func TestOnlyListedRepositoriesOfACallerWithTheRightGetCredentials(t *testing.T) {
	const address = "https://git.example.com/app"
	listed := []string{address}
	all := job.RepoAccess{All: true}
	for _, c := range []struct {
		address string
		allowed []string
		access  job.RepoAccess
		want    string
	}{
		{address, nil, all, "{false true}"},
		{address, listed, all, "{true false}"},
		{address, listed, job.RepoAccess{}, "{false false}"},
		{address, listed, job.RepoAccess{Prefixes: listed}, "{true false}"},
		{address, listed, job.RepoAccess{Prefixes: []string{address + "2"}}, "refused"},
		{address + "2", listed, all, "refused"},
		{"file:///srv", nil, all, "refused"},
		{"file:///srv", []string{"file:///srv"}, job.RepoAccess{}, "refused"},
	} {
		grant, err := repo.Decide(c.address, c.allowed, c.access)
		got := fmt.Sprint(grant)
		if err != nil {
			got = "refused"
		}
		if got != c.want {
			t.Errorf("%+v gives %s (%v)", c, got, err)
		}
	}
}

func TestAUserInAWebAddressIsAcceptedAndNeverShown(t *testing.T) {
	const address = "https://org@dev.example.com/org/project/_git/app"
	if !repo.Under(address, []string{"https://dev.example.com/org"}) || !repo.Under(repo.WithoutUser(address), []string{address}) {
		t.Error("the user plays a part in matching")
	}
	for given, want := range map[string]string{
		address:                         "https://dev.example.com/org/project/_git/app",
		"https://example.com/a@b":       "https://example.com/a@b",
		"ssh://git@example.com/app":     "ssh://git@example.com/app",
		"https://user:pass@example.com": "https://user:pass@example.com", // for Parse to refuse
	} {
		if got := repo.WithoutUser(given); got != want {
			t.Errorf("%s without its user is %s, want %s", given, got, want)
		}
	}
	_, err := repo.Decide("https://a-token@example.com/other", []string{"https://example.com/app"}, job.RepoAccess{All: true})
	if err == nil || strings.Contains(err.Error(), "a-token") {
		t.Errorf("an address that is not allowed gave %v", err)
	}
}

func FuzzAnAcceptedAddressIsNoOptionAndStaysUnderItsPrefix(f *testing.F) {
	f.Add("app/x.git")
	f.Add("app/%2E./x")
	f.Fuzz(func(t *testing.T, rest string) {
		if _, err := repo.Parse(rest); err == nil && (rest[0] == '-' || strings.ContainsAny(rest, "\x00\n")) {
			t.Errorf("%q was accepted", rest)
		}
		decoded, _ := url.PathUnescape(rest)
		isUnder := repo.Under("https://example.com/"+rest, []string{"https://example.com/app"})
		if isUnder && !strings.HasPrefix(path.Clean("/"+decoded), "/app") {
			t.Errorf("%q counts as under /app", rest)
		}
	})
}
