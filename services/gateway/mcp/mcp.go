// Package mcp is the MCP front. It serves the catalog of tools over streamable HTTP, and keeps no session.
package mcp

import (
	"context"
	"net/http"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
	"github.com/agentshim/agentshim/services/gateway/tools"
)

// The first keep-alive also sends the headers of a silent call, which some clients and proxies wait for only briefly.
const keepAlive = time.Second

// Options are what the front depends on. All are required.
type Options struct {
	Service  *service.Service
	Catalog  *tools.Catalog
	Settings *config.Settings
	Version  string
}

// NewHandler returns the handler of /mcp. Its requests must have been authenticated,
// and have passed httpio.Meter and httpio.Splicing.
func NewHandler(options Options) http.Handler {
	servers := &serverCache{options: options}
	handler := sdk.NewStreamableHTTPHandler(servers.forRequest, &sdk.StreamableHTTPOptions{
		Stateless:           true,
		StreamKeepAlive:     keepAlive,
		MaxRequestBodyBytes: int64(options.Settings.MaxBodyBytes),
		// auth.Guard protects against DNS rebinding, and unlike the SDK it knows the public URL.
		DisableLocalhostProtection: true,
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r, err := prepareRequest(r)
		if err != nil {
			httpio.WriteError(w, http.StatusRequestEntityTooLarge, err.Error())
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// serverCache holds one server of the SDK for each set of tools.
type serverCache struct {
	options Options
	servers sync.Map
}

func (c *serverCache) forRequest(r *http.Request) *sdk.Server {
	set := c.options.Catalog.For(httpio.Connection(r.Context()))
	server, ok := c.servers.Load(set)
	if !ok {
		server, _ = c.servers.LoadOrStore(set, newServer(c.options, set))
	}
	return server.(*sdk.Server)
}

func newServer(options Options, set *tools.Set) *sdk.Server {
	capabilities := &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}
	capabilities.AddExtension(tasksExtension, nil)
	server := sdk.NewServer(&sdk.Implementation{Name: set.ServerName, Version: options.Version}, &sdk.ServerOptions{
		Capabilities: capabilities,
		Instructions: set.Instructions,
		// The list of tools differs by caller, so no shared cache may keep it.
		SetCacheable: func(_ context.Context, _ sdk.Request, cacheable *sdk.Cacheable) { cacheable.CacheScope = "private" },
	})
	server.AddReceivingMiddleware(traceCalls, recoverPanics, endWithRequest, unwrapTasks)
	taskMethods{service: options.Service}.addTo(server)
	for _, tool := range set.Tools {
		if !tool.Unlisted {
			server.AddTool(describe(tool), handlerOf(options.Service, tool))
		}
	}
	return server
}
