package config

import (
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/pkg/repo"
)

// Custom is an agents file: what the operator gives agents and repositories. docs/agents.md describes it.
type Custom struct {
	Agents map[string]Agent `yaml:"agents"`
	Repos  []Repo           `yaml:"repos"`
}

// Agent is what the operator gives one agent.
type Agent struct {
	Instructions string            `yaml:"instructions"`
	Env          map[string]string `yaml:"env"`
}

// Repo applies to the repositories under a URL prefix.
type Repo struct {
	URL string `yaml:"url"`
	// Setup is a shell command for after a clone or a restore.
	Setup string `yaml:"setup"`
}

// Agents returns the names of all agents.
func (s *Settings) Agents() []string { return BuiltInAgents() }

// Setup returns the set-up command of the first entry that a repository lies under, or "".
func (s *Settings) Setup(address string) string {
	for _, entry := range s.Custom.Repos {
		if repo.Under(address, []string{entry.URL}) {
			return entry.Setup
		}
	}
	return ""
}

func (s *Settings) readAgentsFile() error {
	if s.AgentsFile = s.Env["SHIM_AGENTS_FILE"]; s.AgentsFile == "" {
		return nil
	}
	if err := ReadYAML(s.ExpandHome(s.AgentsFile), &s.Custom); err != nil {
		return fmt.Errorf("SHIM_AGENTS_FILE: %w", err)
	}
	s.SecretFiles = append(s.SecretFiles, s.AgentsFile) // it may hold other agents' keys
	var errs []error
	for _, entry := range s.Custom.Repos {
		errs = append(errs, repo.CheckPrefixes("repos", []string{entry.URL}))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("SHIM_AGENTS_FILE: %s: %w", s.AgentsFile, err)
	}
	return nil
}
