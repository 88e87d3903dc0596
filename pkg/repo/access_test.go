package repo_test

import (
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

func TestABaseNeedsTheRightsThatCheckingItOutDid(t *testing.T) {
	const app = "https://git.example.com/app"
	const library = "https://git.example.com/library"
	both := []string{app, library}
	public := job.Base{Repo: app, Submodules: []string{library}}
	private := job.Base{Repo: app, Submodules: []string{library}, Credentials: true}
	tests := map[string]struct {
		base    job.Base
		allowed []string
		access  job.RepoAccess
		want    bool
	}{
		"public, for anyone":              {public, nil, job.RepoAccess{}, true},
		"private, for its callers":        {private, both, job.RepoAccess{Prefixes: both}, true},
		"private, for an anonymous one":   {private, both, job.RepoAccess{}, false},
		"private, once the list is empty": {private, nil, job.RepoAccess{All: true}, false},
		"a submodule that is not allowed": {public, []string{app}, job.RepoAccess{All: true}, false},
		"a submodule of another caller's": {public, both, job.RepoAccess{Prefixes: []string{app}}, false},
	}
	for name, test := range tests {
		mounts := []job.Mount{{Path: "first", Base: job.Base{Repo: app}}, {Path: "second", Base: test.base}}
		if err := repo.CheckBases(mounts, test.allowed, test.access); (err == nil) != test.want {
			t.Errorf("%s: CheckBases gives %v", name, err)
		}
	}
}

func TestAllSpellingsOfARepositoryHaveOneCanonicalForm(t *testing.T) {
	want := repo.Canonical("https://git.example.com/team/app")
	for _, address := range []string{"https://GIT.example.com:443/team/app.git", "https://me@git.example.com/team//app/"} {
		if got := repo.Canonical(address); got != want {
			t.Errorf("Canonical(%q) = %q, want %q", address, got, want)
		}
	}
	if repo.Canonical("https://git.example.com/team/app2") == want {
		t.Error("two repositories have one form")
	}
}
