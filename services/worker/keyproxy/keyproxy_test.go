package keyproxy

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
)

func startProxy(t *testing.T, api http.HandlerFunc) (proxy *Proxy, client *Client) {
	upstream := httptest.NewServer(api)
	t.Cleanup(upstream.Close)
	proxy, err := Start(upstream.URL, &config.Settings{})
	testenv.Must(t, err)
	t.Cleanup(proxy.Close)
	client = proxy.NewClient(map[string]string{"stand-in": "real"})
	t.Cleanup(client.Allow())
	return proxy, client
}

func post(t *testing.T, url string) *http.Response {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, nil)
	testenv.Must(t, err)
	request.Header.Set("Authorization", "Bearer stand-in")
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	return response
}

func TestSearchPassesAndARefusedCallIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	proxy, _ := startProxy(t, func(http.ResponseWriter, *http.Request) {})
	for path, want := range map[string]int{
		"/alpha/search": 200, "/v1beta/models/vertex_ai/gemini-2.5-pro:generateContent": 200, "/v1/files?secret=1": 404, "/v1/files": 404,
	} {
		response := post(t, proxy.URL+path)
		_ = response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s gave %d, want %d", path, response.StatusCode, want)
		}
	}
	if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), `"POST /v1/files"`) {
		t.Errorf("the log is %q", log.String())
	}
}

func TestTheEndOfATurnCutsOffItsRequests(t *testing.T) {
	const event = `data: {"usage":{"output_tokens":7}}` + "\n\n"
	proxy, client := startProxy(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, event)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	response := post(t, proxy.URL+"/v1/messages")
	defer response.Body.Close()
	_, err := io.ReadFull(response.Body, make([]byte, len(event)))
	testenv.Must(t, err)
	if usage, asked := client.EndTurn(); usage.OutputTokens != 7 || !asked {
		t.Errorf("the turn has %+v, and asked is %v", usage, asked)
	}
	if _, err := io.ReadAll(response.Body); err == nil {
		t.Error("the cut stream looks whole")
	}
	if usage, asked := client.EndTurn(); usage.OutputTokens != 0 || asked {
		t.Errorf("the next turn has %+v, and asked is %v", usage, asked)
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
