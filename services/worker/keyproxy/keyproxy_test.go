package keyproxy

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	standIn = "stand-in"
	realKey = "sk-ant-api03-dummy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func startAPI(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	api := httptest.NewServer(handler)
	t.Cleanup(api.Close)
	return api
}

// startProxy returns a proxy, and a client of it whose stand-in does not work yet.
func startProxy(t *testing.T, baseURL string) (*Proxy, *Client) {
	proxy, err := Start(baseURL, &config.Settings{Env: map[string]string{"ANTHROPIC_API_KEY": realKey}})
	testenv.Must(t, err)
	t.Cleanup(proxy.Close)
	return proxy, proxy.NewClient(map[string]string{standIn: realKey})
}

// startTurn returns a proxy in front of the handler, and a client of it whose stand-in works.
func startTurn(t *testing.T, handler http.HandlerFunc) (*Proxy, *Client) {
	proxy, client := startProxy(t, startAPI(t, handler).URL)
	t.Cleanup(client.Allow())
	return proxy, client
}

func respondEmpty(http.ResponseWriter, *http.Request) {}

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

// open makes a call such as "POST /v1/messages". The caller closes the body.
func open(t *testing.T, proxy *Proxy, call string, header http.Header) *http.Response {
	t.Helper()
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, proxy.URL+path, nil)
	testenv.Must(t, err)
	request.Header = header
	transport := &http.Transport{DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	testenv.Must(t, err)
	return response
}

// send makes a call, and returns the response's status and body.
func send(t *testing.T, proxy *Proxy, call string, header http.Header) (int, string) {
	t.Helper()
	response := open(t, proxy, call, header)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, string(body)
}

func captureLog(t *testing.T) *bytes.Buffer {
	before := slog.Default()
	t.Cleanup(func() { slog.SetDefault(before) })
	var log bytes.Buffer
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	return &log
}

func TestOnlyModelCallsReachTheAPI(t *testing.T) {
	captureLog(t)
	proxy, _ := startTurn(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Method, " ", r.RequestURI) })
	for _, call := range []string{
		"POST /v1/messages?beta=true",
		"POST /v1/messages/count_tokens",
		"POST /responses",
		"POST /v1/responses/compact",
		"POST /alpha/search",
		"POST /v1/chat/completions",
		"GET /models",
		"POST /v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
		"POST /v1beta1/models/vertex_ai/gemini-2.5-pro:generateContent",
		"POST /v1/models/gemini-2.5-pro:countTokens",
	} {
		if status, body := send(t, proxy, call, bearer(standIn)); status != http.StatusOK || body != call {
			t.Errorf("%s gave %d %q, want it passed on as it is", call, status, body)
		}
	}
	for _, call := range []string{
		"POST /v1/files",
		"POST /v1/messages/batches",
		"GET /v1/messages",
		"GET /v1/responses/resp_1",
		"DELETE /v1/models",
		"POST /v1/messages/../files",
		"POST /files/v1/messages",
		"POST /v1beta/models/../files/x:generateContent",
		"POST /v1beta/models/%2e%2e/files/x:generateContent",
		"POST /v1beta/models/gemini-2.5-pro:batchGenerateContent",
	} {
		status, body := send(t, proxy, call, bearer(standIn))
		if status != http.StatusNotFound || !strings.Contains(body, "only for asking the model") {
			t.Errorf("%s gave %d %q, want it refused", call, status, body)
		}
	}
}

func TestTheRealKeyReplacesTheStandInInEachVendorsHeader(t *testing.T) {
	received := make(chan http.Header, 1)
	proxy, _ := startTurn(t, func(_ http.ResponseWriter, r *http.Request) { received <- r.Header })
	for name, scheme := range map[string]string{"Authorization": "Bearer ", "X-Api-Key": "", "X-Goog-Api-Key": ""} {
		status, _ := send(t, proxy, "POST /v1/messages", http.Header{name: {scheme + standIn}})
		if status != http.StatusOK {
			t.Fatalf("a stand-in in %s gave %d", name, status)
		}
		if got := (<-received).Get(name); got != scheme+realKey {
			t.Errorf("the API got %q in %s, want the real key", got, name)
		}
	}
}

func TestAStandInWorksOnlyDuringItsOwnTurns(t *testing.T) {
	proxy, client := startProxy(t, startAPI(t, respondEmpty).URL)
	other := proxy.NewClient(map[string]string{"another": realKey})
	t.Cleanup(other.Allow())
	check := func(when, token string, want int) {
		t.Helper()
		if status, _ := send(t, proxy, "POST /v1/messages", bearer(token)); status != want {
			t.Errorf("%s, the token %q gave %d, want %d", when, token, status, want)
		}
	}

	check("before its turn", standIn, http.StatusUnauthorized)
	revoke := client.Allow()
	check("during its turn", standIn, http.StatusOK)
	check("during a turn", "", http.StatusUnauthorized)
	check("during a turn", realKey, http.StatusUnauthorized)
	revoke()
	check("after its turn", standIn, http.StatusUnauthorized)
	if _, asked := other.EndTurn(); asked {
		t.Error("a request was counted for another client")
	}
}

func TestABaseURLsPathAndPasswordAreUsed(t *testing.T) {
	api := startAPI(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		fmt.Fprintln(w, r.URL.Path, user, password)
	})
	proxy, client := startProxy(t, "http://me:secret@"+api.Listener.Addr().String()+"/gateway")
	t.Cleanup(client.Allow())
	_, body := send(t, proxy, "POST /v1/messages", http.Header{"X-Api-Key": {standIn}})
	if want := "/gateway/v1/messages me secret\n"; body != want {
		t.Errorf("the API got %q, want %q", body, want)
	}
}

func TestAFaultyBaseURLIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, baseURL := range []string{"", "api.test/secret", "http://me:secret@api.test:port"} {
		if _, err := Start(baseURL, &config.Settings{}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("Start(%q) returned %v", baseURL, err)
		}
	}
}

func TestARefusalThatQuotesTheKeyIsMaskedEvenIfCompressed(t *testing.T) {
	proxy, client := startTurn(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(http.StatusUnauthorized)
		compressed := gzip.NewWriter(w)
		defer compressed.Close()
		fmt.Fprint(compressed, "incorrect key: ", r.Header.Get("X-Api-Key"))
	})
	status, body := send(t, proxy, "POST /v1/messages", http.Header{"X-Api-Key": {standIn}, "Accept-Encoding": {"gzip"}})
	if status != http.StatusUnauthorized || !strings.HasPrefix(body, "incorrect key: ") || strings.Contains(body, realKey) {
		t.Errorf("the CLI got %d %q, want the refusal without the key", status, body)
	}
	if got := client.LastResponse().Status; got != http.StatusUnauthorized {
		t.Errorf("the last status is %d, want 401", got)
	}
}

func TestAnAPIThatHangsUpIsABadGateway(t *testing.T) {
	log := captureLog(t)
	proxy, client := startTurn(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	status, _ := send(t, proxy, "POST /v1/messages", bearer(standIn))
	if status != http.StatusBadGateway || client.LastResponse().Status != http.StatusBadGateway {
		t.Errorf("the CLI got %d, and the last response is %+v", status, client.LastResponse())
	}
	if !strings.Contains(log.String(), "cannot be reached") {
		t.Errorf("the log is %q", log)
	}
}

func TestTheLastResponseIsThatOfTheModelInThisTurn(t *testing.T) {
	proxy, client := startTurn(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, `{"stop_reason":"max_tokens"}`)
	})
	send(t, proxy, "POST /v1/messages", bearer(standIn))
	send(t, proxy, "GET /v1/models", bearer(standIn))
	want := agent.ModelResponse{Status: http.StatusOK, Cut: true}
	if got := client.LastResponse(); got != want {
		t.Errorf("the last response is %+v, want %+v", got, want)
	}
	t.Cleanup(client.Allow())
	if got := client.LastResponse(); got != (agent.ModelResponse{}) {
		t.Errorf("a new turn's last response is %+v, want none", got)
	}
}

func TestTheEndOfATurnCutsOffItsRequests(t *testing.T) {
	const event = `data: {"usage":{"output_tokens":7}}` + "\n\n"
	proxy, client := startTurn(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, event)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	response := open(t, proxy, "POST /v1/messages", bearer(standIn))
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

func TestARefusedCallIsLoggedOnceAndWithoutItsQuery(t *testing.T) {
	log := captureLog(t)
	proxy, _ := startTurn(t, respondEmpty)
	send(t, proxy, "POST /v1/files?secret=1", bearer(standIn))
	send(t, proxy, "POST /v1/files", bearer(standIn))
	if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), `"POST /v1/files"`) {
		t.Errorf("the log is %q", log)
	}
}

func TestTheLogOfRefusalsIsBoundedInEachWindow(t *testing.T) {
	log := captureLog(t)
	synctest.Test(t, func(t *testing.T) {
		var refusals refusalLog
		for window := 1; window <= 2; window++ {
			for i := range 2 * maxRefusals {
				refusals.add(fmt.Sprint("GET /", i))
			}
			if got := strings.Count(log.String(), "\n"); got != window*maxRefusals {
				t.Errorf("after %d windows the log has %d lines, want %d", window, got, window*maxRefusals)
			}
			time.Sleep(refusalWindow + time.Second)
		}
	})
}
