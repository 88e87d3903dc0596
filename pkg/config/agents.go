package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/repo"
)

// Custom is an agents file: what the operator gives agents and repositories. docs/agents.md describes it.
type Custom struct {
	Agents map[string]Agent `yaml:"agents" blank:"ok"`
	Repos  []Repo           `yaml:"repos" blank:"ok"`
}

// Agent is what the operator gives one agent.
type Agent struct {
	Instructions string               `yaml:"instructions" blank:"ok"`
	Env          map[string]string    `yaml:"env" blank:"ok"`
	MCPServers   map[string]MCPServer `yaml:"mcp_servers" blank:"ok"`
	// TrustedRepos are URL prefixes whose own hooks, MCP servers and settings may run.
	TrustedRepos []string `yaml:"trusted_repos" blank:"ok"`

	// The rest makes an agent of a program that speaks ACP. Its paths are relative to the context's HOME.
	Command          []string `yaml:"command"`
	PassEnv          []string `yaml:"pass_env" blank:"ok"`
	StateDir         string   `yaml:"state_dir"`
	StateFiles       []string `yaml:"state_files"`
	InstructionsFile string   `yaml:"instructions_file"`
	// Files are written into the HOME before each start.
	Files map[string]string `yaml:"files" blank:"ok"`
	// AfterMove is a shell command that mends the state when the workspace has another path than before.
	AfterMove string `yaml:"after_move"`
	// AuthMethod, if set, is sent in ACP's authenticate.
	AuthMethod string `yaml:"auth_method"`
	// KeyEnv and URLEnv name the variables through which the key proxy is put in between.
	KeyEnv   string `yaml:"key_env"`
	URLEnv   string `yaml:"url_env"`
	MemoryMB int    `yaml:"memory_mb"`
}

// MCPServer has a Command or a URL.
type MCPServer struct {
	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env" blank:"ok"`
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers" blank:"ok"`
}

var nameShape = regexp.MustCompile(`^[a-z][a-z0-9-]{0,19}$`)

func (c *Custom) check() error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(c.Agents)) {
		errs = append(errs, At("agents", At(name, c.Agents[name].check(name))))
	}
	for i, entry := range c.Repos {
		errs = append(errs, At("repos", At(i, repo.CheckPrefixes("url", []string{entry.URL}))))
	}
	return cmp.Or(errs...)
}

func (a Agent) check(name string) error {
	builtIn := slices.Contains(BuiltInAgents(), name)
	switch {
	case builtIn && len(a.Command) > 0:
		return fmt.Errorf("%s is built in: set %s for another program, or give this agent another name", name, AgentVariable(name, "BIN"))
	case !builtIn && (len(a.Command) == 0 || !nameShape.MatchString(name) || name == "git" || name == "owner"):
		return fmt.Errorf("the agent %q needs a command, and a name of up to 20 lower-case letters, digits and -", name)
	case !filepath.IsLocal(cmp.Or(a.StateDir, "none")) || !filepath.IsLocal(cmp.Or(a.InstructionsFile, "none")):
		return fmt.Errorf("%s's state_dir and instructions_file must be relative to its HOME, and lie inside it", name)
	case (a.KeyEnv == "") != (a.URLEnv == ""):
		return fmt.Errorf("%s needs both key_env and url_env, or neither", name)
	case a.StateFiles != nil && len(a.StateFiles) == 0:
		return At("state_files", errors.New("state_files is empty: name some, or leave it out for all"))
	case slices.ContainsFunc(a.PassEnv, matchesOurSecrets):
		return At("pass_env", errors.New("pass_env would pass agentshim's own secrets: name the variables that are needed"))
	}
	for server, settings := range a.MCPServers {
		if !nameShape.MatchString(server) || (len(settings.Command) == 0) == (settings.URL == "") {
			err := fmt.Errorf("%s's MCP server %q needs a short name in lower case, and either a command or a url", name, server)
			return At("mcp_servers", At(server, err))
		}
	}
	return At("trusted_repos", repo.CheckPrefixes("trusted_repos", a.TrustedRepos))
}

// matchesOurSecrets takes a variable's name, or a prefix that ends in "*".
func matchesOurSecrets(pattern string) bool {
	matches, _ := path.Match(pattern, "SHIM_TOKEN") // what is no pattern is only a name
	return matches || strings.HasPrefix(pattern, "SHIM_")
}

// Repo applies to the repositories under a URL prefix.
type Repo struct {
	URL string `yaml:"url"`
	// Setup is a shell command for after a clone or a restore.
	Setup string `yaml:"setup"`
}

// Agents returns the names of all agents.
func (s *Settings) Agents() []string {
	names := BuiltInAgents()
	for _, name := range slices.Sorted(maps.Keys(s.Custom.Agents)) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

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
	s.AgentsFile = s.Env["SHIM_AGENTS_FILE"]
	if s.AgentsFile == "" {
		return nil
	}
	if err := ReadYAML(s.ExpandHome(s.AgentsFile), &s.Custom, s.Custom.check); err != nil {
		return fmt.Errorf("SHIM_AGENTS_FILE: %w", err)
	}
	s.SecretFiles = append(s.SecretFiles, s.AgentsFile) // it may hold other agents' keys
	return nil
}
