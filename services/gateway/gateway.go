// Package gateway composes the stateless front of agentshim from the packages below it.
//
// A request passes auth, which finds its caller, and gets its place in the memory budget.
// One of the fronts (mcp, a2a or rest) then decodes it, calls service, and renders the result. console holds the web pages.
package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/a2a"
	"github.com/agentshim/agentshim/services/gateway/auth"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/console"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/mcp"
	"github.com/agentshim/agentshim/services/gateway/rest"
	v1 "github.com/agentshim/agentshim/services/gateway/rest/v1"
	"github.com/agentshim/agentshim/services/gateway/service"
	"github.com/agentshim/agentshim/services/gateway/tools"
	"github.com/agentshim/agentshim/services/gateway/webhook"
)

// Options are what a Gateway depends on. All but OnAction and OnRefusedToken are required.
type Options struct {
	Settings *config.Settings
	Version  string
	Broker   *broker.Broker
	Backend  *backend.Backend
	// OnRefusal is called for each turn that is refused, so that the audit log and the metrics have it.
	OnRefusal func(context.Context, *job.Job)
	// OnAction is called for each kill, reset, rewind, steer and answer.
	OnAction func(context.Context, audit.Action)
	// OnRefusedToken is called for tokens that are refused, at a rate that a flood cannot raise.
	OnRefusedToken func(context.Context, audit.RefusedToken)
}

// Gateway is safe for concurrent use.
type Gateway struct {
	options Options
	service *service.Service
	auth    *auth.Authenticator
	memory  *budget.Budget
	// fronts serves the paths that need a caller, once auth has found one.
	fronts http.Handler
}

// New fails if the settings name no caller.
func New(options Options) (*Gateway, error) {
	callers, err := auth.Open(options.Settings)
	if err != nil {
		return nil, err
	}
	callers.AuditRefusals(options.OnRefusedToken)
	g := &Gateway{
		options: options,
		service: service.New(service.Options{
			Broker:     options.Broker,
			Backend:    options.Backend,
			Settings:   options.Settings,
			FindCaller: callers.FindByID,
			OnRefusal:  options.OnRefusal,
			OnAction:   options.OnAction,
		}),
		auth:   auth.NewAuthenticator(options.Settings, callers, options.Backend.Store),
		memory: budget.New(int64(options.Settings.GatewayMemoryMB) << 20),
	}
	g.fronts = g.newFronts()
	return g, nil
}

func (g *Gateway) newFronts() http.Handler {
	settings := g.options.Settings
	catalog := tools.NewCatalog(g.service, g.options.Version)
	mcpFront := mcp.NewHandler(mcp.Options{Service: g.service, Catalog: catalog, Settings: settings, Version: g.options.Version})

	mux := http.NewServeMux()
	mux.Handle("/mcp", mcpFront)
	mux.Handle("/mcp/{$}", mcpFront)
	a2a.AddRoutes(mux, g.service)
	rest.Front{Service: g.service, Catalog: catalog}.AddRoutes(mux)
	g.restFront().AddRoutes(mux)
	mux.Handle("POST /api/ticket", g.auth.TicketHandler())
	mux.HandleFunc("POST /api/markdown", console.ServeMarkdown)
	return httpio.Meter(g.memory, settings, httpio.Splicing(mux))
}

func (g *Gateway) restFront() v1.Front {
	return v1.Front{Service: g.service, Version: g.options.Version}
}

// LimitGarbage makes the whole process collect garbage early enough for the gateway's memory to stay within its bound.
func (g *Gateway) LimitGarbage() { g.memory.LimitGarbage() }

// Handler serves all of the gateway's paths but the probes.
func (g *Gateway) Handler() http.Handler { return g.publicHandler(g.fronts) }

// LocalHandler serves the local engine's socket, whose clients have been shown to be the owner.
func (g *Gateway) LocalHandler(profiles *config.Profiles) http.Handler {
	asOwner := g.auth.AsLocalOwner(profiles, g.fronts)
	return auth.RouteBrowsers(g.publicHandler(asOwner), asOwner)
}

// publicHandler serves the paths that are open to anyone, and passes the others to fronts once their caller is known.
func (g *Gateway) publicHandler(fronts http.Handler) http.Handler {
	settings := g.options.Settings
	mux := http.NewServeMux()
	console.AddRoutes(mux)
	g.auth.AddRoutes(mux)
	a2a.Cards{Agents: g.service.Agents, Settings: settings, Version: g.options.Version}.AddRoutes(mux)
	mux.Handle("GET /v1/openapi.json", g.restFront().OpenAPIHandler())
	authenticated := g.auth.Require(fronts)
	for _, pattern := range []string{"/mcp", "/mcp/{$}", "/whoami", "/api/", "/v1/", "/agents/"} {
		mux.Handle(pattern, authenticated)
	}
	return auth.Guard(settings, mux)
}

// RunErrands does what commits have left for gateways to do, until ctx ends.
func (g *Gateway) RunErrands(ctx context.Context) {
	sender := webhook.Sender{Settings: g.options.Settings, Render: g.renderPost}
	var queues sync.WaitGroup
	queues.Go(func() { g.options.Broker.RunErrands(ctx, job.PostQueue, sender.Send) })
	queues.Go(func() { g.options.Broker.RunErrands(ctx, job.GatewayQueue, g.service.DoErrand) })
	queues.Wait()
}

func (g *Gateway) renderPost(post job.Post) (any, http.Header) {
	if post.To.Protocol != "" {
		return a2a.RenderPost(post)
	}
	return service.NotificationOf(g.options.Settings, &post.Job), nil
}

// Stop answers every waiting call, and any that comes later, with its job's handle. The jobs go on.
func (g *Gateway) Stop() { g.service.Stop() }

// Check fails once the gateway is stopping, and while the store or the bus is unavailable.
func (g *Gateway) Check(ctx context.Context) error {
	if g.service.Stopping() {
		return errors.New("stopping")
	}
	return g.options.Backend.Check(ctx)
}
