package gateway

import (
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// toolset is the tools that one kind of connection is offered.
type toolset struct {
	byName map[string]*tool
	server *mcp.Server
}

// toolsetFor builds each toolset once, since that costs many calls' time.
func (g *Gateway) toolsetFor(conn *connection) *toolset {
	key := fmt.Sprint(conn.caller.Agents, conn.only, "/", conn.settings.Permission, conn.caller.Push)
	if set, ok := g.toolsets.Load(key); ok {
		return set.(*toolset)
	}
	name := "agentshim"
	tools := slices.Concat(g.conversationTools(conn), g.askTools(conn), g.jobTools(), g.waitTools(), g.fileTools(conn), g.pushTools(conn), g.reviewTools(conn))
	if conn.only != "" {
		name = conn.only + "-mcp"
		tools = slices.DeleteFunc(tools, func(t *tool) bool { return !t.forOneAgent })
	}
	set := &toolset{byName: map[string]*tool{}, server: g.newServer(name, tools)}
	for _, t := range tools {
		set.byName[t.name] = t
	}
	g.toolsets.Store(key, set)
	return set
}
