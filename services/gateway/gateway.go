// Package gateway is the stateless front: it checks who calls, and turns their calls into the
// broker's. It holds no rule of a job's life, so any gateway can serve any call.
package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/services/gateway/auth"
	"github.com/agentshim/agentshim/services/gateway/console"
)

// Gateway is safe for concurrent use.
type Gateway struct {
	settings  *config.Settings
	broker    *broker.Broker
	bus       *bus.Bus
	blobs     blob.Store
	store     store.Store
	tickets   auth.Tickets
	backend   *backend.Backend
	onRefusal func(context.Context, *job.Job)
	version   string
	callers   *auth.Directory
	// toolsets holds a *toolset for each offer that has been made to a connection.
	toolsets sync.Map

	// stopping ends when waiting calls are to be answered with their job handles.
	stopping context.Context
	stop     context.CancelFunc
}

// Options are what a Gateway is made of.
type Options struct {
	Settings *config.Settings
	Version  string
	Broker   *broker.Broker
	Backend  *backend.Backend
	// OnRefusal is told of each turn that is refused, for the audit log and the metrics.
	OnRefusal func(context.Context, *job.Job)
}

// New fails if the settings name no caller.
func New(options Options) (*Gateway, error) {
	callers, err := auth.Open(options.Settings)
	if err != nil {
		return nil, err
	}
	g := &Gateway{
		settings:  options.Settings,
		version:   options.Version,
		broker:    options.Broker,
		bus:       options.Backend.Bus,
		blobs:     options.Backend.Blobs,
		store:     options.Backend.Store,
		tickets:   auth.Tickets{Store: options.Backend.Store},
		backend:   options.Backend,
		onRefusal: options.OnRefusal,
		callers:   callers,
	}
	g.stopping, g.stop = context.WithCancel(context.Background())
	return g, nil
}

// Stop answers every waiting call, and any that comes later, with its job's handle.
// The jobs themselves go on.
func (g *Gateway) Stop() { g.stop() }

// Check fails once the gateway is stopping, or while the store or the bus is away.
func (g *Gateway) Check(ctx context.Context) error {
	if g.stopping.Err() != nil {
		return errors.New("stopping")
	}
	return g.backend.Check(ctx)
}

// Handler serves all of the gateway's paths but the probes.
func (g *Gateway) Handler() http.Handler { return g.handler(g.callerRoutes()) }

func (g *Gateway) handler(callerRoutes http.Handler) http.Handler {
	mux := http.NewServeMux()
	routes := g.authenticate(callerRoutes)
	console.Serve(mux)
	g.addSessions(mux)
	for _, pattern := range []string{"/mcp", "/mcp/{$}", "/whoami", "/api/", "/agents/"} {
		mux.Handle(pattern, routes)
	}
	mux.HandleFunc("GET /.well-known/agent-card.json", g.serveCard)
	mux.HandleFunc("GET /agents/{agent}/.well-known/agent-card.json", g.serveCard)
	mux.HandleFunc("GET /agents/{agent}"+oldCardFolder+".well-known/agent-card.json", g.serveCard)
	if g.callers.Provider != nil {
		g.addDiscovery(mux)
	}
	return g.guard(mux)
}

// callerRoutes are the paths that need a known caller.
func (g *Gateway) callerRoutes() http.Handler {
	mux := http.NewServeMux()
	mcp := g.mcpHandler()
	mux.Handle("/mcp", mcp)
	mux.Handle("/mcp/{$}", mcp)
	mux.HandleFunc("GET /whoami", whoami)
	mux.HandleFunc("POST /api/tools/{name}", g.serveTool)
	mux.HandleFunc("GET /api/jobs/{id}/events", g.serveEvents)
	mux.HandleFunc("GET /api/export", g.serveExport)
	mux.HandleFunc("GET /api/usage", g.serveUsage)
	mux.HandleFunc("GET /api/overview", g.serveOverview)
	mux.HandleFunc("POST /api/ticket", g.serveTicket)
	mux.HandleFunc("POST /api/markdown", console.ServeMarkdown)
	a2a := g.a2aHandler()
	mux.Handle("/agents/{agent}", a2a)
	mux.Handle("/agents/{agent}/", a2a)
	return mux
}

func whoami(w http.ResponseWriter, r *http.Request) {
	caller := connectionFrom(r.Context()).caller
	var agent *string
	if len(caller.Agents) == 1 {
		agent = &caller.Agents[0]
	}
	writeJSON(w, http.StatusOK, map[string]any{"agent": agent, "caller": caller.Name, "agents": caller.Agents})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // a client that has left needs no answer
}

func writeError(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, map[string]string{"error": message})
}
