package config

import (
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

// Custom is the content of an agents file, in which an operator sets up agents and repositories. docs/agents.md describes it.
type Custom struct {
	Agents map[string]Agent `yaml:"agents" blank:"ok"`
	Repos  []Repo           `yaml:"repos" blank:"ok"`
}

// Agent is an agent's entry in the agents file.
type Agent struct {
	// Instructions are added to the agent's system prompt.
	Instructions string `yaml:"instructions" blank:"ok"`
	// Env holds more variables for the CLI.
	Env map[string]string `yaml:"env" blank:"ok"`
	// MCPServers are the servers that the agent may call, by name.
	MCPServers map[string]MCPServer `yaml:"mcp_servers" blank:"ok"`
	// Skills are folders that each hold a skill, or a folder for each of several. A relative path starts at this file.
	Skills []string `yaml:"skills" blank:"ok"`
	// TrustedRepos are the URL prefixes of the repositories whose own hooks, MCP servers and settings may run.
	TrustedRepos []string `yaml:"trusted_repos" blank:"ok"`
	// Prices are by the model's name. That of "default" is for a call which leaves the model to the CLI.
	Prices map[string]Price `yaml:"prices" blank:"ok"`

	// The remaining fields describe an agent that is not built in. Their paths are relative to the conversation's HOME.

	// Command starts a program that speaks ACP.
	Command []string `yaml:"command"`
	// PassEnv names the worker's variables that the program gets. A name that ends in "*" is a prefix.
	PassEnv []string `yaml:"pass_env" blank:"ok"`
	// StateDir is where the program keeps its conversations. It is stored in each checkpoint.
	StateDir string `yaml:"state_dir"`
	// StateFiles, if set, limits what is stored of StateDir.
	StateFiles []string `yaml:"state_files"`
	// InstructionsFile is the file from which the program reads its instructions.
	InstructionsFile string `yaml:"instructions_file"`
	// Files maps paths to contents. They are written before each start.
	Files map[string]string `yaml:"files" blank:"ok"`
	// AfterMove is a shell command that updates the state when the workspace's path has changed.
	AfterMove string `yaml:"after_move"`
	// AuthMethod, if set, is sent in ACP's authenticate request.
	AuthMethod string `yaml:"auth_method"`
	// KeyEnv and URLEnv name the variables that hold the program's API key and base URL, so that the key proxy can replace them.
	KeyEnv string `yaml:"key_env"`
	URLEnv string `yaml:"url_env"`
	// MemoryMB is the memory that one process needs. It decides how many a worker runs.
	MemoryMB int `yaml:"memory_mb"`
}

// MCPServer is either a Command with its Env, or a URL with its Headers.
type MCPServer struct {
	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env" blank:"ok"`
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers" blank:"ok"`
}

var validName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,19}$`)

// readAgentsFile returns what it could read even with an error, so that the secrets in it can be masked.
func readAgentsFile(file string) (Custom, error) {
	var custom Custom
	if err := ReadYAML(file, &custom, custom.check); err != nil {
		return custom, fmt.Errorf("SHIM_AGENTS_FILE: %w", err)
	}
	for _, agent := range custom.Agents {
		for i, folder := range agent.Skills {
			if !filepath.IsAbs(folder) && !strings.HasPrefix(folder, "~") {
				agent.Skills[i] = filepath.Join(filepath.Dir(file), folder)
			}
		}
	}
	return custom, nil
}

// check returns the first mistake, marked with its place.
func (c *Custom) check() error {
	for _, name := range slices.Sorted(maps.Keys(c.Agents)) {
		if err := c.Agents[name].check(name); err != nil {
			return At("agents", At(name, err))
		}
	}
	for i, entry := range c.Repos {
		if err := entry.check(); err != nil {
			return At("repos", At(i, err))
		}
	}
	return nil
}

func (a Agent) check(name string) error {
	isBuiltIn := slices.Contains(BuiltInAgents(), name)
	// "git" would collide with SHIM_GIT_TOKEN, and "owner" with the caller of that name.
	isNameAllowed := validName.MatchString(name) && name != "git" && name != "owner"
	switch {
	case isBuiltIn && len(a.Command) > 0:
		return fmt.Errorf("%s is built in: set %s for another program, or give this agent another name", name, AgentVariable(name, "BIN"))
	case !isBuiltIn && (len(a.Command) == 0 || !isNameAllowed):
		return fmt.Errorf("the agent %q needs a command, and a name of up to 20 lower-case letters, digits and -", name)
	case !isEmptyOrLocal(a.StateDir) || !isEmptyOrLocal(a.InstructionsFile):
		return fmt.Errorf("%s's state_dir and instructions_file must be relative to its HOME, and lie inside it", name)
	case !isBuiltIn && len(a.Skills) > 0:
		return At("skills", errors.New("skills are only for the built-in agents: give this one its own under files"))
	case (a.KeyEnv == "") != (a.URLEnv == ""):
		return fmt.Errorf("%s needs both key_env and url_env, or neither", name)
	case a.StateFiles != nil && len(a.StateFiles) == 0:
		return At("state_files", errors.New("state_files is empty: name some, or leave it out for all"))
	case slices.ContainsFunc(a.PassEnv, matchesOurSecrets):
		return At("pass_env", errors.New("pass_env would pass agentshim's own secrets: name the variables that are needed"))
	}
	for serverName, server := range a.MCPServers {
		if !validName.MatchString(serverName) || (len(server.Command) == 0) == (server.URL == "") {
			err := fmt.Errorf("%s's MCP server %q needs a short name in lower case, and either a command or a url", name, serverName)
			return At("mcp_servers", At(serverName, err))
		}
	}
	for model, price := range a.Prices {
		if err := price.check(); err != nil {
			return At("prices", At(model, err))
		}
	}
	return At("trusted_repos", repo.CheckPrefixes("trusted_repos", a.TrustedRepos))
}

func isEmptyOrLocal(path string) bool { return path == "" || filepath.IsLocal(path) }

// matchesOurSecrets reports whether an item of pass_env could match one of agentshim's own variables.
func matchesOurSecrets(pattern string) bool {
	matches, _ := path.Match(pattern, "SHIM_TOKEN") // A malformed pattern is only a name.
	return matches || strings.HasPrefix(pattern, "SHIM_")
}

// Agents returns the names of all agents, the built-in ones first.
func (s *Settings) Agents() []string { return s.Custom.agentNames() }

func (c *Custom) agentNames() []string {
	names := BuiltInAgents()
	for _, name := range slices.Sorted(maps.Keys(c.Agents)) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
