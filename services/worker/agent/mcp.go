package agent

import (
	"maps"
	"slices"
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
