package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agentshim/agentshim/pkg/repo"
)

// maxPrepared bounds the workspaces that one entry may ask for.
const maxPrepared = 256

// Repo is the agents file's entry for the repositories under a URL prefix.
type Repo struct {
	URL string `yaml:"url"`
	// Setup is a shell command that makes a checkout ready to work in.
	Setup string `yaml:"setup"`
	// SetupInputs are the files, folders and globs that Setup's output depends on. Without them it depends on the commit.
	SetupInputs []string `yaml:"setup_inputs"`
	// Verify is the shell command that checks a turn's changes, unless the call gives another.
	Verify string `yaml:"verify"`
	// Prepared is how many workspaces a worker keeps ready for the repository. If it is nil, that follows demand.
	Prepared *int `yaml:"prepared"`
}

// Repo returns the first entry that a repository lies under, or an empty one.
func (s *Settings) Repo(address string) Repo {
	for _, entry := range s.Custom.Repos {
		if repo.Under(address, []string{entry.URL}) {
			return entry
		}
	}
	return Repo{}
}

// IsSetupInput reports whether a path in the repository, or a folder above it, matches one of SetupInputs.
func (r Repo) IsSetupInput(name string) bool {
	return slices.ContainsFunc(r.SetupInputs, func(input string) bool {
		pattern := inputPattern(input)
		return doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(path.Join(pattern, "**"), name)
	})
}

// inputPattern accepts the ways in which people write a path from a repository's top, such as "./a", "/a" and "a/".
func inputPattern(input string) string { return path.Clean(strings.TrimPrefix(input, "/")) }

func (r Repo) check() error {
	switch {
	case r.SetupInputs != nil && r.Setup == "":
		return At("setup_inputs", errors.New("setup_inputs needs a setup command: add one, or leave it out"))
	case r.SetupInputs != nil && len(r.SetupInputs) == 0:
		return At("setup_inputs", errors.New("setup_inputs is empty: name some files, or leave it out to run setup for each commit"))
	case r.Prepared != nil && *r.Prepared > maxPrepared:
		return At("prepared", fmt.Errorf("prepared may be at most %d", maxPrepared))
	}
	for i, input := range r.SetupInputs {
		pattern := inputPattern(input)
		if input == "" || strings.HasPrefix(input, "!") || !fs.ValidPath(pattern) || !doublestar.ValidatePattern(pattern) {
			err := errors.New("each of setup_inputs must be a path or a glob inside the repository, such as **/package.json")
			return At("setup_inputs", At(i, err))
		}
	}
	return repo.CheckPrefixes("url", []string{r.URL})
}
