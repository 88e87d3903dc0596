package egress

import (
	"context"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/http2"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheProxyIsChosenAsTheVariablesSay(t *testing.T) {
	const proxy = "http://proxy.test:3128"
	target := &url.URL{Scheme: "https", Host: "api.test"}
	for name, c := range map[string]struct {
		env  map[string]string
		want string
	}{
		"no variables":            {nil, ""},
		"lower case":              {map[string]string{"https_proxy": proxy}, proxy},
		"upper case comes first":  {map[string]string{"HTTPS_PROXY": proxy, "https_proxy": "http://other.test"}, proxy},
		"another scheme's":        {map[string]string{"HTTP_PROXY": proxy, "ALL_PROXY": proxy}, ""},
		"a host that is left out": {map[string]string{"HTTPS_PROXY": proxy, "no_proxy": "api.test"}, ""},
	} {
		chosen, err := ProxyFunc(c.env)(target)
		testenv.Must(t, err)
		got := ""
		if chosen != nil {
			got = chosen.String()
		}
		if got != c.want {
			t.Errorf("%s: the proxy is %q, want %q", name, got, c.want)
		}
	}
}

func TestDirectLoopbackKeepsTheOperatorsExceptions(t *testing.T) {
	for before, want := range map[string]string{"": "127.0.0.1", "a.test,b.test": "a.test,b.test,127.0.0.1"} {
		got := DirectLoopback(map[string]string{"no_proxy": before})
		if got["NO_PROXY"] != want || got["no_proxy"] != want {
			t.Errorf("after %q the variables are %v, want %q in both", before, got, want)
		}
	}
}

func TestAPrivateAuthorityIsTrustedOnlyIfAVariableNamesIt(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	file := filepath.Join(t.TempDir(), "ca.crt")
	testenv.Write(t, file, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))

	for variable, want := range map[string]bool{"NODE_EXTRA_CA_CERTS": true, "CODEX_CA_CERTIFICATE": true, "UNRELATED": false} {
		client := http.Client{Transport: Transport(map[string]string{variable: file})}
		response, err := client.Get(server.URL)
		if err == nil {
			_ = response.Body.Close()
		}
		if trusted := err == nil; trusted != want {
			t.Errorf("with %s the request ended with %v", variable, err)
		}
	}
}

// The server greets and then only listens, which is how a connection that a firewall has dropped looks.
func TestARequestOnADeadConnectionFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := Transport(nil)
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetUnencryptedHTTP2(true)
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, theirs) }()
			go func() { _ = http2.NewFramer(theirs, nil).WriteSettings() }()
			return ours, nil
		}
		defer transport.CloseIdleConnections()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://model.test/models", nil)
		testenv.Must(t, err)
		response, err := transport.RoundTrip(request)
		if err == nil {
			_ = response.Body.Close()
		}
		if err == nil || ctx.Err() != nil {
			t.Errorf("the request ended with %v", err)
		}
	})
}
