package adapters_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// A corporate proxy opens each TLS connection, under a certificate from its own authority.
func TestATurnCrossesAProxyWithAPrivateCA(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		const host = "model.test"
		proxy, authority := proxyTo(t, host, r.Model, ignoreRefusal)
		// These are the variables that the chart sets.
		env := rig.Env{
			"HTTPS_PROXY":            proxy,
			"https_proxy":            proxy,
			"HTTP_PROXY":             proxy,
			"NO_PROXY":               "localhost,127.0.0.1",
			"ANTHROPIC_BASE_URL":     "https://" + host,
			"OPENAI_BASE_URL":        "https://" + host + "/v1",
			"GOOGLE_GEMINI_BASE_URL": "https://" + host,
			"SSL_CERT_FILE":          authority,
			"NODE_EXTRA_CA_CERTS":    authority,
			"CODEX_CA_CERTIFICATE":   authority,
		}
		rig.Equal(t, r.Serve(env).Client().Talk(agent).Say("[[say through]]").Output, "through")
	})
}

// proxyTo starts a TLS stand-in for host and a proxy that leads only there. It returns the proxy's URL and the file of the stand-in's CA.
// The proxy calls onRefused with the host of every request that it refuses.
func proxyTo(t *testing.T, host string, handler http.Handler, onRefused func(host string)) (proxyURL, authority string) {
	server := httptest.NewUnstartedServer(handler)
	authority, certificate := privateCA(t, host)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodConnect || request.Host != host+":443" {
			onRefused(request.Host)
			http.Error(w, "refused", http.StatusForbidden)
			return
		}
		tunnel(w, server.Listener.Addr().String())
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL, authority
}

// ignoreRefusal is for tests in which the CLI may try other hosts.
func ignoreRefusal(string) {}

func tunnel(w http.ResponseWriter, to string) {
	server, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	_, _ = io.Copy(server, client)
}

func privateCA(t *testing.T, host string) (authorityFile string, certificate tls.Certificate) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	from := time.Now().Add(-time.Hour)
	to := time.Now().Add(time.Hour)
	authority := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "test CA"},
		NotBefore:             from,
		NotAfter:              to,
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	root, err := x509.CreateCertificate(rand.Reader, authority, authority, &key.PublicKey, key)
	testenv.Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: host}, DNSNames: []string{host}, NotBefore: from, NotAfter: to}
	leaf, err := x509.CreateCertificate(rand.Reader, template, authority, &key.PublicKey, key)
	testenv.Must(t, err)
	authorityFile = filepath.Join(testenv.Dir(t), "ca.crt")
	testenv.Write(t, authorityFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root})))
	return authorityFile, tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: key}
}
