// Package keyproxy keeps the model key in the worker. A CLI gets a loopback address and a stand-in
// token, which works only during that CLI's turns, and only for asking the model. The proxy also
// counts the tokens that the API reports.
package keyproxy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/redact"
)

// Not here: files, batches, stored responses and whatever else the key could reach of its account.
var modelCalls = regexp.MustCompile(`^(POST (/v1)?/(messages(/count_tokens)?|responses(/compact)?|alpha/search|chat/completions)` +
	`|POST /v1(alpha|beta)?1?/models/([\w@-][\w.@-]*/)*[\w.@-]+:(generateContent|streamGenerateContent|countTokens)|GET (/v1)?/models)$`)

var keyHeaders = []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key"}

// Proxy is safe for concurrent use.
type Proxy struct {
	// URL stands in for the API's base URL.
	URL     string
	server  http.Server
	forward httputil.ReverseProxy
	// active holds a grant by the hash of each stand-in whose turn is running.
	active    sync.Map
	refusals  refusalLog
	documents *documents
}

// clientKey is where a request's context holds its Client.
type clientKey struct{}

// Start serves one API. The settings give the way out: a proxy and more authorities to trust.
func Start(baseURL string, settings *config.Settings) (*Proxy, error) {
	upstream, err := url.Parse(baseURL)
	if err != nil || upstream.Host == "" {
		return nil, errors.New("the model API's base URL is not like https://api.example.com")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{URL: "http://" + listener.Addr().String()}
	transport := Transport(settings.Env)
	p.documents = &documents{upstream: upstream, transport: transport, secrets: settings.Secrets(), byPath: map[string]document{}}
	p.forward = httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.Out.Header.Del("Accept-Encoding") // so that a refusal and the usage can be read
			if password, ok := upstream.User.Password(); ok && r.Out.Header.Get("Authorization") == "" {
				r.Out.SetBasicAuth(upstream.User.Username(), password)
			}
		},
		ModifyResponse: func(response *http.Response) error { return inspect(response, settings) },
		ErrorHandler:   onUnreachable,
	}
	p.server.Handler = p
	p.server.ReadHeaderTimeout = 10 * time.Second
	go func() { _ = p.server.Serve(listener) }() // it returns when Close is called
	return p, nil
}

func inspect(response *http.Response, settings *config.Settings) error {
	noteStatus(response.Request, response.StatusCode)
	if response.StatusCode >= http.StatusMultipleChoices {
		return maskRefusal(response, settings.Secrets())
	}
	if response.Request.Method == http.MethodPost {
		response.Body = newMeteredBody(response.Body, clientOf(response.Request).book)
	}
	return nil
}

func onUnreachable(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() == nil {
		slog.Warn("the model API cannot be reached", "error", err)
		noteStatus(r, http.StatusBadGateway)
	}
	refuse(w, http.StatusBadGateway, "the model API cannot be reached: see the worker's log")
}

func noteStatus(r *http.Request, status int) {
	if r.Method == http.MethodPost {
		clientOf(r).noteStatus(status)
	}
}

func clientOf(r *http.Request) *Client { return r.Context().Value(clientKey{}).(*Client) }

// Transport reaches a vendor as a CLI with that environment would.
func Transport(env map[string]string) *http.Transport {
	either := func(name string) string { return cmp.Or(env[name], env[strings.ToLower(name)]) }
	choose := (&httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}).ProxyFunc()
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	// All turns share one HTTP/2 connection. Without pings, one that a firewall has dropped would hang them all.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second}
	transport.Proxy = func(r *http.Request) (*url.URL, error) { return choose(r.URL) }
	transport.TLSClientConfig = &tls.Config{RootCAs: authorities(env)}
	return transport
}

// authorities adds to the system's those that the CLIs would trust. It returns nil if there are none.
func authorities(env map[string]string) (roots *x509.CertPool) {
	for _, name := range []string{"NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE"} {
		extra, err := os.ReadFile(env[name])
		if err != nil {
			continue // a handshake that needs it will fail, and be logged
		}
		if roots == nil {
			roots, _ = x509.SystemCertPool() // a system may have none
			roots = cmp.Or(roots, x509.NewCertPool())
		}
		roots.AppendCertsFromPEM(extra)
	}
	return roots
}

// maskRefusal is there because an API may quote the key that it refuses.
func maskRefusal(response *http.Response, secrets redact.Secrets) error {
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	_ = response.Body.Close()
	response.Body = io.NopCloser(strings.NewReader(secrets.String(string(body))))
	response.Header.Del("Content-Length")
	return err
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	client := p.swapKeys(r.Header)
	if client == nil {
		refuse(w, http.StatusUnauthorized, "this token works only during its own turns")
		return
	}
	if call := r.Method + " " + r.URL.EscapedPath(); !modelCalls.MatchString(call) {
		p.refusals.add(call)
		refuse(w, http.StatusNotFound, "this token works only for asking the model")
		return
	}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), clientKey{}, client))
	defer cancel()
	defer context.AfterFunc(client.currentTurn(), cancel)()
	// The answer may begin before the request has been passed on to its end.
	_ = http.NewResponseController(w).EnableFullDuplex()
	p.forward.ServeHTTP(w, r.WithContext(ctx))
}

// swapKeys puts the real keys in place of stand-ins that work now, and returns whose they are.
func (p *Proxy) swapKeys(header http.Header) (client *Client) {
	for _, name := range keyHeaders {
		value := header.Get(name)
		standIn := strings.TrimPrefix(value, "Bearer ")
		if found, ok := p.active.Load(sha256.Sum256([]byte(standIn))); ok {
			header.Set(name, strings.TrimSuffix(value, standIn)+found.(grant).key)
			client = found.(grant).client
		}
	}
	return client
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":{"code":%d,"message":%q}}`, status, message)
}

// Close ends the requests in flight too.
func (p *Proxy) Close() { _ = p.server.Close() }
