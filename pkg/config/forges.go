package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/repo"
)

// ForgeKind is a program that hosts repositories and their pull requests.
type ForgeKind string

// The kinds of forge. Gitea stands for Forgejo too.
const (
	GitHub ForgeKind = "github"
	GitLab ForgeKind = "gitlab"
	Gitea  ForgeKind = "gitea"
)

// knownForges need no entry in SHIM_FORGES.
var knownForges = []string{
	"github=https://github.com",
	"gitlab=https://gitlab.com",
	"gitea=https://gitea.com",
	"gitea=https://codeberg.org",
}

// ForgePlace says where a repository's pull requests are.
type ForgePlace struct {
	Kind ForgeKind
	// URL is that of the forge's pages, with no slash at its end.
	URL string
	// Project is the repository's path below that, such as team/app.
	Project string
}

func parseForge(entry string) (ForgePlace, error) {
	kind, address, _ := strings.Cut(entry, "=")
	place := ForgePlace{Kind: ForgeKind(strings.ToLower(strings.TrimSpace(kind))), URL: strings.TrimRight(strings.TrimSpace(address), "/")}
	if !slices.Contains([]ForgeKind{GitHub, GitLab, Gitea}, place.Kind) || !isPlainHTTPURL(place.URL) {
		return place, errors.New("each of SHIM_FORGES must be like gitlab=https://git.example.com, with github, gitlab or gitea")
	}
	return place, nil
}

func (s *Settings) checkForges() error {
	if (s.GitHubAppID == 0) != (s.GitHubAppKey == "") {
		return errors.New("SHIM_GITHUB_APP_ID and SHIM_GITHUB_APP_KEY go together: set both, or neither")
	}
	for _, entry := range s.Forges {
		if _, err := parseForge(entry); err != nil {
			return err
		}
	}
	return nil
}

// ForgeOf returns the forge that has a repository. That is on the repository's own host, so a token goes nowhere else than git's does.
func (s *Settings) ForgeOf(address string) (ForgePlace, error) {
	canonical := repo.Canonical(address)
	parsed, err := url.Parse(canonical)
	if err != nil {
		return ForgePlace{}, err
	}
	for _, entry := range slices.Concat(s.Forges, knownForges) {
		place, _ := parseForge(entry) // Load has checked it.
		pages, _ := url.Parse(place.URL)
		project, isBelow := strings.CutPrefix(canonical, strings.TrimSuffix(repo.Canonical(place.URL), "/")+"/")
		if parsed.Scheme == "ssh" && strings.EqualFold(parsed.Hostname(), pages.Hostname()) {
			project, isBelow = strings.TrimPrefix(parsed.Path, "/"), true
		}
		if isBelow && strings.Contains(project, "/") {
			place.Project = project
			return place, nil
		}
	}
	return ForgePlace{}, fmt.Errorf("no forge is known for %s: have the operator add it to SHIM_FORGES, as in gitea=https://%s",
		canonical, cmp.Or(parsed.Host, "git.example.com"))
}

// ForgeLogin returns the token for a forge's API, or "".
func (s *Settings) ForgeLogin() string {
	_, password, _ := strings.Cut(s.GitToken, ":")
	return cmp.Or(s.ForgeToken, password, s.GitToken)
}
