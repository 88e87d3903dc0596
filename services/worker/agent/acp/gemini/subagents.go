package gemini

import (
	"errors"
	"path"
	"regexp"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/guidance"
)

const (
	subagentsDir       = geminiDir + "/agents"
	subagentPolicyFile = geminiDir + "/policies/subagents.toml"
)

var (
	// subagentName is the CLI's own rule for a name.
	subagentName = regexp.MustCompile(`^[a-z0-9_-]+$`)
	// subagentFields are those that only describe or narrow a sub-agent. The others start MCP servers, or name a remote agent.
	subagentFields = []string{"name", "description", "display_name", "tools", "model", "temperature", "max_turns", "timeout_mins"}
	// subagentTools are among those that the CLI runs without asking.
	subagentTools = []string{"glob", "grep_search", "list_directory", "read_file", "google_web_search", "complete_task"}
)

// writeSubagents keeps the first of several with one name. It reports whether there is any.
func writeSubagents(launch agent.Launch, subagents []guidance.Definition) (bool, error) {
	errs := []error{launch.Remove(subagentsDir)}
	var names []string
	var rules []object
	for _, subagent := range subagents {
		name := subagent.Text("name")
		if !subagentName.MatchString(name) || subagent.Text("kind") == "remote" || slices.Contains(names, name) {
			continue
		}
		names = append(names, name)
		rules = append(rules, subagentRules(name)...)
		file := path.Join(subagentsDir, guidance.FileName(name)+".md")
		errs = append(errs, launch.WriteFile(file, []byte(subagent.Render(subagentFields...))))
	}
	policy, err := toml.Marshal(object{"rule": rules})
	return len(names) > 0, errors.Join(append(errs, err, launch.WriteFile(subagentPolicyFile, policy))...)
}

// subagentRules let a sub-agent start, and only read. Over ACP, the CLI refuses one that no rule allows,
// and a call of a sub-agent's that needs approval waits for ever, since the question is put to nobody.
func subagentRules(name string) []object {
	return []object{
		// A sub-agent's only argument is its query. The pattern keeps this rule from fitting a tool of the same name.
		{"toolName": name, "argsPattern": `^\{\x00?"query":`, "decision": "allow", "priority": 1},
		{"subagent": name, "toolName": subagentTools, "decision": "allow", "priority": 3},
		{"subagent": name, "toolName": "*", "decision": "deny", "priority": 2, "denyMessage": "A sub-agent can only read."},
	}
}
