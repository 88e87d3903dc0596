// Package keyproxy keeps the model key in the worker. A CLI gets a loopback address and a stand-in
// token, which works only during that CLI's turns, and only for asking the model.
package keyproxy

import (
	"cmp"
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
var modelCalls = regexp.MustCompile(`^(POST (/v1)?/(messages(/count_tokens)?|responses(/compact)?|chat/completions)` +
	`|POST /v1(alpha|beta)?/models/[\w.@-]+:(generateContent|streamGenerateContent|countTokens)|GET (/v1)?/models)$`)

var keyHeaders = []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key"}

// Proxy is safe for concurrent use.
type Proxy struct {
	// URL stands in for the API's base URL.
	URL     string
	server  http.Server
	forward httputil.ReverseProxy
	// active holds the real key by the hash of each stand-in whose turn is running.
	active sync.Map
}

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
	p.forward = httputil.ReverseProxy{
		Transport: Transport(settings.Env), ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.Out.Header.Del("Accept-Encoding") // so that a refusal can be read
			if password, ok := upstream.User.Password(); ok && r.Out.Header.Get("Authorization") == "" {
				r.Out.SetBasicAuth(upstream.User.Username(), password)
			}
		},
		ModifyResponse: func(response *http.Response) error { return maskRefusal(response, settings.Secrets) },
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				slog.Warn("the model API cannot be reached", "error", err)
			}
			refuse(w, http.StatusBadGateway, "the model API cannot be reached: see the worker's log")
		},
	}
	p.server.Handler, p.server.ReadHeaderTimeout = p, 10*time.Second
	go func() { _ = p.server.Serve(listener) }() // it returns when Close is called
	return p, nil
}

// Transport reaches a vendor as a CLI with that environment would.
func Transport(env map[string]string) *http.Transport {
	either := func(name string) string { return cmp.Or(env[name], env[strings.ToLower(name)]) }
	choose := (&httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}).ProxyFunc()
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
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
func maskRefusal(response *http.Response, secrets func() []string) error {
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	_ = response.Body.Close()
	response.Body = io.NopCloser(strings.NewReader(redact.Secrets(secrets()).String(string(body))))
	response.Header.Del("Content-Length")
	return err
}

// Allow makes stand-ins, given with their real keys, work until end is called.
func (p *Proxy) Allow(keys map[string]string) (end func()) {
	for standIn, key := range keys {
		p.active.Store(sha256.Sum256([]byte(standIn)), key)
	}
	return func() {
		for standIn := range keys {
			p.active.Delete(sha256.Sum256([]byte(standIn)))
		}
	}
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	known := false
	for _, header := range keyHeaders {
		value := r.Header.Get(header)
		standIn := strings.TrimPrefix(value, "Bearer ")
		if key, ok := p.active.Load(sha256.Sum256([]byte(standIn))); ok {
			r.Header.Set(header, strings.TrimSuffix(value, standIn)+key.(string))
			known = true
		}
	}
	switch {
	case !known:
		refuse(w, http.StatusUnauthorized, "this token works only during its own turns")
	case !modelCalls.MatchString(r.Method + " " + r.URL.EscapedPath()):
		refuse(w, http.StatusNotFound, "this token works only for asking the model")
	default:
		// The answer may begin before the request has been passed on to its end.
		_ = http.NewResponseController(w).EnableFullDuplex()
		p.forward.ServeHTTP(w, r)
	}
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":{"code":%d,"message":%q}}`, status, message)
}

// Close ends the requests in flight too.
func (p *Proxy) Close() { _ = p.server.Close() }
