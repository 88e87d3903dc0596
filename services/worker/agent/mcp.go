package agent

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// MCPServer is one of the operator's MCP servers, in the terms that every CLI shares. It is either
// a remote one with a URL or a local one with a Program. Its maps and slices are never nil, since
// the CLIs refuse null for them.
type MCPServer struct {
	Name string

	URL     string
	Headers map[string]string

	Program string
	Args    []string
	Env     map[string]string
}

// IsRemote reports whether the CLI reaches the server over HTTP, and does not start it.
func (s MCPServer) IsRemote() bool { return s.URL != "" }

// ResolveMCPServers returns the launch's MCP servers, ordered by name. They are copies, which the caller may change.
func (l Launch) ResolveMCPServers() []MCPServer {
	var servers []MCPServer
	for _, name := range slices.Sorted(maps.Keys(l.MCPServers)) {
		configured := l.MCPServers[name]
		server := MCPServer{
			Name:    name,
			URL:     configured.URL,
			Headers: map[string]string{},
			Args:    []string{},
			Env:     map[string]string{},
		}
		maps.Copy(server.Headers, configured.Headers)
		maps.Copy(server.Env, configured.Env)
		if !server.IsRemote() {
			server.Program = configured.Command[0]
			server.Args = append(server.Args, configured.Command[1:]...)
		}
		servers = append(servers, server)
	}
	return servers
}

// UserServers are MCP servers from the settings of the user's own CLI, by name, each in that CLI's own terms.
type UserServers map[string]any

// ChooseServers returns those of the defined servers that the host names. Of several with one name, the last counts.
func (h Host) ChooseServers(defined ...map[string]any) UserServers {
	chosen := UserServers{}
	for _, servers := range defined {
		for name, server := range servers {
			if slices.ContainsFunc(h.UserMCP, func(wanted string) bool { return strings.EqualFold(wanted, name) }) {
				chosen[name] = server
			}
		}
	}
	return chosen
}

var variableReference = regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`)

// Variables returns the names of the variables that the servers' settings refer to, as $NAME or ${NAME}.
func (s UserServers) Variables() []string {
	var names []string
	for _, match := range variableReference.FindAllStringSubmatch(fmt.Sprint(map[string]any(s)), -1) {
		if !strings.HasPrefix(match[1], "SHIM_") {
			names = append(names, match[1])
		}
	}
	return names
}

// Missing returns a warning about the servers that the host names and that file lacks, or "".
func (s UserServers) Missing(host Host, file string) string {
	missing := slices.DeleteFunc(slices.Clone(host.UserMCP), func(wanted string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(s)), func(name string) bool { return strings.EqualFold(wanted, name) })
	})
	if len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf("SHIM_USER_MCP names %s, but %s has no such MCP server, so this agent goes without",
		strings.Join(missing, " and "), file)
}
