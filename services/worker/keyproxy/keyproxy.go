// Package keyproxy keeps the model key in the worker. A CLI gets a loopback address and a stand-in
// token, which works only during that CLI's turns, and only for asking the model. The proxy also
// counts the tokens that the API reports.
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
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/egress"
)

// maxRefusalBytes is how much is passed on of a response that is not a success.
const maxRefusalBytes = 1 << 20

// modelCalls matches the method and path of each call that a stand-in may make. It leaves out files,
// batches, stored responses and whatever else of its account the real key could reach.
var modelCalls = regexp.MustCompile("^(" + strings.Join([]string{
	// Anthropic
	`POST (/v1)?/messages(/count_tokens)?`,
	// OpenAI
	`POST (/v1)?/(responses(/compact)?|alpha/search|chat/completions)`,
	`GET (/v1)?/models`,
	// Google. A gateway's name for a model may have slashes, but no segment before the last may start with a dot.
	`POST /v1(alpha|beta)?1?/models/([\w@-][\w.@-]*/)*[\w.@-]+:(generateContent|streamGenerateContent|countTokens)`,
}, "|") + ")$")

// Proxy stands between the CLIs of one agent and their model API. It is safe for concurrent use.
type Proxy struct {
	// URL stands in for the API's base URL.
	URL string

	upstream  *url.URL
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
	upstream, err := url.Parse(baseURL)
	// The parser's error would quote the URL, which may hold a password.
	if err != nil || upstream.Host == "" || upstream.Scheme != "http" && upstream.Scheme != "https" {
		return nil, errors.New("the model API's base URL is not like https://api.example.com")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		URL:       "http://" + listener.Addr().String(),
		upstream:  upstream,
		transport: egress.Transport(settings.Env),
		secrets:   settings.Secrets(),
	}
	p.documents = newDocuments(upstream, p.transport, p.secrets)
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
		refuse(w, http.StatusUnauthorized, "this token works only during its own turns")
		return
	}
	call := r.Method + " " + r.URL.EscapedPath()
	if !modelCalls.MatchString(call) {
		p.refusals.add(call)
		refuse(w, http.StatusNotFound, "this token works only for asking the model")
		return
	}

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	stopWatchingTurn := context.AfterFunc(client.joinTurn(), cancel)
	defer stopWatchingTurn()
	// The API's response may begin before the whole request has been passed on.
	_ = http.NewResponseController(w).EnableFullDuplex()
	p.forwarderFor(client).ServeHTTP(w, r.WithContext(ctx))
}

// forwarderFor returns a handler that passes a request to the API, and tells the client how the API responds.
func (p *Proxy) forwarderFor(client *Client) http.Handler {
	return &httputil.ReverseProxy{
		Transport:      p.transport,
		Rewrite:        p.rewrite,
		ModifyResponse: func(response *http.Response) error { return p.inspect(response, client) },
		ErrorHandler:   func(w http.ResponseWriter, r *http.Request, err error) { reportUnreachable(w, r, client, err) },
		ErrorLog:       log.New(io.Discard, "", 0), // It would log each stream that the end of a turn cuts off.
	}
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	r.SetURL(p.upstream)
	r.Out.Header.Del("Accept-Encoding") // The transport then decompresses the body, so that we can read it.
	password, hasPassword := p.upstream.User.Password()
	if hasPassword && r.Out.Header.Get("Authorization") == "" {
		r.Out.SetBasicAuth(p.upstream.User.Username(), password)
	}
}

// inspect masks the body of a refusal, and meters that of a model's response.
func (p *Proxy) inspect(response *http.Response, client *Client) error {
	if asksModel(response.Request) {
		client.setStatus(response.StatusCode)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return p.maskBody(response)
	}
	if asksModel(response.Request) {
		response.Body = newMeteredBody(response.Body, client.addUsage)
	}
	return nil
}

// asksModel tells a request for the model from the one other call that passes, which lists the models.
func asksModel(r *http.Request) bool { return r.Method == http.MethodPost }

// maskBody takes our secrets out of a response, since an API may quote the key that it refuses.
func (p *Proxy) maskBody(response *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes))
	_ = response.Body.Close()
	response.Body = io.NopCloser(strings.NewReader(p.secrets.String(string(body))))
	response.Header.Del("Content-Length")
	return err
}

func reportUnreachable(w http.ResponseWriter, r *http.Request, client *Client, cause error) {
	if r.Context().Err() == nil { // Otherwise the CLI has hung up, or its turn has ended.
		slog.Warn("the model API cannot be reached", "error", cause)
		if asksModel(r) {
			client.setStatus(http.StatusBadGateway)
		}
	}
	refuse(w, http.StatusBadGateway, "the model API cannot be reached: see the worker's log")
}

// refuse responds with an error in a shape that all the CLIs can show.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":{"code":%d,"message":%q}}`, status, message)
}
