package config_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
)

const someForges = "SHIM_FORGES=GitLab=https://Git.Example.com/,gitea=https://example.org/code,github=http://ghe.example.net:8080"

func TestForgeOf(t *testing.T) {
	settings, err := load(someForges)
	testenv.Must(t, err)
	onGitHub := config.ForgePlace{Kind: config.GitHub, URL: "https://github.com", Project: "team/app"}
	belowPath := config.ForgePlace{Kind: config.Gitea, URL: "https://example.org/code", Project: "team/app"}
	for address, want := range map[string]config.ForgePlace{
		"https://github.com/team/app":              onGitHub,
		"https://github.com/team/app.git":          onGitHub,
		"https://github.com:443/team/app.git/":     onGitHub,
		"https://GitHub.COM/team/app":              onGitHub,
		"ssh://git@github.com/team/app.git":        onGitHub,
		"git@github.com:team/app.git":              onGitHub,
		"https://example.org/code/team/app.git":    belowPath,
		"ssh://git@example.org:2222/team/app.git":  belowPath,
		"https://github.com/Team/App":              {Kind: config.GitHub, URL: "https://github.com", Project: "Team/App"},
		"https://gitlab.com/group/subgroup/app":    {Kind: config.GitLab, URL: "https://gitlab.com", Project: "group/subgroup/app"},
		"https://codeberg.org/team/app":            {Kind: config.Gitea, URL: "https://codeberg.org", Project: "team/app"},
		"https://git.example.com/team/app":         {Kind: config.GitLab, URL: "https://Git.Example.com", Project: "team/app"},
		"git@git.example.com:team/app":             {Kind: config.GitLab, URL: "https://Git.Example.com", Project: "team/app"},
		"http://ghe.example.net:8080/team/app.git": {Kind: config.GitHub, URL: "http://ghe.example.net:8080", Project: "team/app"},
	} {
		if got, err := settings.ForgeOf(address); err != nil || got != want {
			t.Errorf("%s: got %+v and %v, want %+v", address, got, err, want)
		}
	}
}

func TestForgeOfAnUnknownPlaceNamesTheRemedy(t *testing.T) {
	settings, err := load(someForges)
	testenv.Must(t, err)
	for _, address := range []string{
		"https://unknown.example.com/team/app",
		"git@unknown.example.com:team/app.git",
		"https://github.com.example.com/team/app",
		"http://github.com/team/app",
		"https://github.com/team",
		"https://example.org/team/app",
		"https://example.org/codes/team/app",
		"http://ghe.example.net:9090/team/app",
		"file:///srv/team/app.git",
	} {
		if got, err := settings.ForgeOf(address); err == nil || !strings.Contains(err.Error(), "SHIM_FORGES") {
			t.Errorf("%s: got %+v and %v, want an error that names SHIM_FORGES", address, got, err)
		}
	}
}

func TestBadForgeSettingsAreRefused(t *testing.T) {
	for _, variable := range []string{
		"SHIM_FORGES=https://git.example.com",
		"SHIM_FORGES=bitbucket=https://git.example.com",
		"SHIM_FORGES=gitea=git.example.com",
		"SHIM_GITHUB_APP_ID=7",
	} {
		name, _, _ := strings.Cut(variable, "=")
		if _, err := load(variable); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v, want an error that names the variable", variable, err)
		}
	}
}
