// Package egress says how the worker, and the programs that it starts, reach other hosts: through
// the HTTP proxy and with the certificate authorities that the operator's environment names.
package egress

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// ProxyVariables returns the names of the variables from which programs choose an HTTP proxy.
func ProxyVariables() []string {
	return []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"}
}

// CAVariables returns the names of the variables that name the files of certificate authorities.
func CAVariables() []string {
	return []string{
		"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
		"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CODEX_CA_CERTIFICATE",
	}
}

// Variables returns both kinds.
func Variables() []string { return append(ProxyVariables(), CAVariables()...) }

// ProxyFunc returns a function that gives the proxy for a URL, or nil for a direct connection.
// A variable in upper case outranks its twin in lower case, and ALL_PROXY is not used.
func ProxyFunc(env map[string]string) func(target *url.URL) (*url.URL, error) {
	settings := httpproxy.Config{
		HTTPProxy:  inEitherCase(env, "HTTP_PROXY"),
		HTTPSProxy: inEitherCase(env, "HTTPS_PROXY"),
		NoProxy:    inEitherCase(env, "NO_PROXY"),
	}
	return settings.ProxyFunc()
}

// DirectLoopback returns the variables that, laid over env, make a program reach 127.0.0.1 without a proxy.
func DirectLoopback(env map[string]string) map[string]string {
	hosts := "127.0.0.1"
	if others := inEitherCase(env, "NO_PROXY"); others != "" {
		hosts = others + "," + hosts
	}
	return map[string]string{"NO_PROXY": hosts, "no_proxy": hosts}
}

func inEitherCase(env map[string]string, name string) string {
	return cmp.Or(env[name], env[strings.ToLower(name)])
}

// Transport returns a transport that reaches a vendor's API as a CLI with that environment would.
func Transport(env map[string]string) *http.Transport {
	proxyFor := ProxyFunc(env)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) }
	transport.TLSClientConfig = &tls.Config{RootCAs: authorities(env)}
	transport.MaxIdleConnsPerHost = 64
	// All turns share one HTTP/2 connection. Without pings, a connection that a firewall has dropped would hang them all.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second}
	return transport
}

// authorities returns the system's certificate authorities and those that the CLIs would also trust.
// If env adds none it returns nil, which stands for the system's.
func authorities(env map[string]string) *x509.CertPool {
	var roots *x509.CertPool
	for _, name := range []string{"NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE"} {
		extra, err := os.ReadFile(env[name])
		if err != nil {
			continue // A handshake that needs the file will fail, and that is logged.
		}
		if roots == nil {
			roots = systemAuthorities()
		}
		roots.AppendCertsFromPEM(extra)
	}
	return roots
}

func systemAuthorities() *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil { // A system may have none.
		return x509.NewCertPool()
	}
	return roots
}
