// Package keyproxy keeps the model key in the worker. A CLI gets a loopback address and a stand-in
// token, which works only during that CLI's turns, and only for asking the model. The proxy also
// signs the requests for a cloud, counts the tokens that the API reports, and lets a Gate hold requests and tool calls back.
package keyproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/cloud"
	"github.com/agentshim/agentshim/services/worker/egress"
)

// maxRefusalBytes is how much is passed on of a response that is not a success.
const maxRefusalBytes = 1 << 20

const onlyDuringTurns = "this token works only during its own turns"

// modelCalls matches the method and path of each call that a stand-in may make. It leaves out files,
// batches, stored responses and whatever else of its account the real key could reach.
var modelCalls = cloud.Calls(strings.Join([]string{
	// Anthropic
	`POST (/v1)?/messages(/count_tokens)?`,
	// OpenAI
	`POST (/v1)?/(responses(/compact)?|alpha/search|chat/completions)`,
	`GET (/v1)?/models`,
	// Google. A gateway's name for a model may have slashes, but no segment before the last may start with a dot.
	`POST /v1(alpha|beta)?1?/models/([\w@-][\w.@-]*/)*[\w.@-]+:(generateContent|streamGenerateContent|countTokens)`,
}, "|"))

// Proxy stands between the CLIs of one agent and their model API. It is safe for concurrent use.
type Proxy struct {
	// URL stands in for the API's base URL.
	URL string

	routes    []*route
	transport *http.Transport
	secrets   redact.Secrets
	server    http.Server

	grants    grants
	refusals  refusalLog
	documents *documents
}

// Start serves on loopback for the API at baseURL, until Close is called. The settings give the
// secrets to mask, and the environment that says how to reach the API.
func Start(baseURL string, settings *config.Settings) (*Proxy, error) {
	return StartRoutes([]cloud.Route{{Calls: modelCalls, BaseURL: baseURL}}, settings)
}

// StartRoutes is Start for an API that has those routes, of which there must be at least one.
func StartRoutes(routes []cloud.Route, settings *config.Settings) (*Proxy, error) {
	p := &Proxy{transport: egress.Transport(settings.Env), secrets: settings.Secrets()}
	for _, described := range routes {
		upstream, err := cloud.ParseBaseURL(described.BaseURL)
		if err != nil {
			return nil, err
		}
		p.routes = append(p.routes, &route{Route: described, upstream: upstream, transport: p.transport})
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p.URL = "http://" + listener.Addr().String()
	p.documents = newDocuments(p.routes[0].upstream, p.transport, p.secrets)
	p.server.Handler = p
	p.server.ReadHeaderTimeout = 10 * time.Second
	go func() { _ = p.server.Serve(listener) }() // Serve returns when Close is called.
	return p, nil
}

// Close stops the proxy, and ends the requests in flight.
func (p *Proxy) Close() {
	_ = p.server.Close()
	p.transport.CloseIdleConnections()
}

// ServeHTTP forwards a model call that carries a working stand-in, and refuses every other request.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	client := p.grants.swapKeys(r.Header)
	if client == nil {
		refuse(w, http.StatusUnauthorized, onlyDuringTurns)
		return
	}
	call := r.Method + " " + r.URL.EscapedPath()
	route := p.routeFor(call)
	if route == nil {
		p.refusals.add(call)
		refuse(w, http.StatusNotFound, "this token works only for asking the model")
		return
	}

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	turn, gate := client.joinTurn()
	stopWatchingTurn := context.AfterFunc(turn, cancel)
	defer stopWatchingTurn()
	if gate != nil && gate.Admit(ctx) != nil {
		refuse(w, http.StatusUnauthorized, onlyDuringTurns)
		return
	}
	held := route.heldBytes(r)
	if client.memory.Acquire(ctx, held) != nil {
		refuse(w, http.StatusUnauthorized, onlyDuringTurns)
		return
	}
	defer client.memory.Release(held)
	// The API's response may begin before the whole request has been passed on.
	_ = http.NewResponseController(w).EnableFullDuplex()
	r = r.WithContext(ctx)
	watch := responseWatch{count: client.addUsage}
	if gate != nil && mayCallTools(r) {
		exchange := gate.Open()
		var once sync.Once
		gated := &gatedWriter{ResponseWriter: w, admit: func() error { return gate.Admit(ctx) }}
		w = gated
		watch.call = func(call ToolCall) error {
			gated.hasCall.Store(true)
			return exchange.Call(ctx, call)
		}
		watch.end = func() { once.Do(func() { exchange.End(true) }) }
		defer once.Do(func() { exchange.End(false) })
		r.Body = newGatedBody(ctx, r, exchange)
	}
	p.forwarderFor(client, route, watch).ServeHTTP(w, r)
}

// routeFor returns the route of a call such as "POST /v1/messages", or nil if that is not allowed.
func (p *Proxy) routeFor(call string) *route {
	for _, route := range p.routes {
		if route.Calls.MatchString(call) {
			return route
		}
	}
	return nil
}

// forwarderFor returns a handler that passes a request to the API, and tells the client how the API responds.
func (p *Proxy) forwarderFor(client *Client, route *route, watch responseWatch) http.Handler {
	return &httputil.ReverseProxy{
		Transport:      route,
		Rewrite:        route.rewrite,
		ModifyResponse: func(response *http.Response) error { return p.inspect(response, client, watch) },
		ErrorHandler:   func(w http.ResponseWriter, r *http.Request, err error) { reportFailure(w, r, client, err) },
		ErrorLog:       log.New(io.Discard, "", 0), // It would log each stream that the end of a turn cuts off.
	}
}

// inspect masks the body of a refusal, and meters that of a model's response.
func (p *Proxy) inspect(response *http.Response, client *Client, watch responseWatch) error {
	if asksModel(response.Request) {
		client.setStatus(response.StatusCode)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return p.maskBody(response)
	}
	if asksModel(response.Request) {
		response.Body = newMeteredBody(response.Body, watch)
	}
	return nil
}

// asksModel tells a request for the model from the other calls that pass, which look models up.
func asksModel(r *http.Request) bool { return r.Method == http.MethodPost }

// maskBody takes our secrets out of a response, since an API may quote the key that it refuses.
func (p *Proxy) maskBody(response *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes))
	_ = response.Body.Close()
	masked := credentialsIn(response.Request.Header).String(p.secrets.String(string(body)))
	response.Body = io.NopCloser(strings.NewReader(masked))
	response.Header.Del("Content-Length")
	return err
}

// credentialsIn returns the secrets with which a request was sent. A cloud's are short-lived, and so are not among the settings'.
func credentialsIn(header http.Header) redact.Secrets {
	var found redact.Finder
	for _, name := range []string{"Authorization", "X-Amz-Security-Token"} {
		found.AddHeader(name, header.Get(name))
	}
	return found.Secrets()
}

// reportFailure responds to a request that got no response from the API. The cause goes only to the log, where agents cannot read it.
func reportFailure(w http.ResponseWriter, r *http.Request, client *Client, cause error) {
	status := http.StatusBadGateway
	message := "the model API cannot be reached"
	switch {
	case errors.Is(cause, cloud.ErrNoCredentials):
		status = http.StatusUnauthorized
		message = cloud.ErrNoCredentials.Error()
	case errors.Is(cause, errTooLarge):
		status = http.StatusRequestEntityTooLarge
		message = errTooLarge.Error()
	}
	if r.Context().Err() == nil { // Otherwise the CLI has hung up, or its turn has ended.
		slog.Warn(message, "error", cause)
		if asksModel(r) {
			client.setStatus(status)
		}
	}
	refuse(w, status, message+": see the worker's log")
}

// refuse responds with an error in a shape that all the CLIs can show.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":{"code":%d,"message":%q}}`, status, message)
}
