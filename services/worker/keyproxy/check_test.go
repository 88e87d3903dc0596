package keyproxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/services/worker/agent"
)

var keyCheck = agent.KeyCheck{Header: bearer(realKey), ListPath: "/models", ModelPath: "/responses"}

// outcome names the kind of CheckKey's error.
func outcome(err error) string {
	kinds := map[string]error{"passed": nil, "rejected": ErrRejected, "no server": ErrNoSuchServer, "no list": ErrNoModelList}
	for name, kind := range kinds {
		if errors.Is(err, kind) {
			return name
		}
	}
	return "outage"
}

func TestOnlyADefiniteRejectionCountsAgainstAKey(t *testing.T) {
	for name, test := range map[string]struct {
		list, model int
		body, want  string
	}{
		"a good key":                {list: 200, model: 401, want: "passed"},
		"a revoked key":             {list: 401, model: 401, want: "rejected"},
		"a restricted key":          {list: 401, model: 400, want: "passed"},
		"a firewall":                {list: 403, model: 403, want: "passed"},
		"a redirect":                {list: 302, model: 401, want: "passed"},
		"a gateway without a list":  {list: 404, model: 401, want: "no list"},
		"an outage":                 {list: 503, model: 503, want: "outage"},
		"an outage after the list":  {list: 401, model: 529, want: "outage"},
		"a rate limit":              {list: 429, model: 429, want: "outage"},
		"Google's invalid key":      {list: 400, model: 400, body: `{"reason": "API_KEY_INVALID"}`, want: "rejected"},
		"another of Google's error": {list: 400, model: 400, body: `{"status": "FAILED_PRECONDITION"}`, want: "passed"},
	} {
		api := startAPI(t, func(w http.ResponseWriter, r *http.Request) {
			statuses := map[string]int{"GET /v1/models?version=1": test.list, "POST /v1/responses?version=1": test.model}
			status, known := statuses[r.Method+" "+r.RequestURI]
			if !known || r.Header.Get("Authorization") != "Bearer "+realKey {
				t.Errorf("%s: the API got %s %s with %v", name, r.Method, r.RequestURI, r.Header)
				return
			}
			w.WriteHeader(status)
			_, _ = io.WriteString(w, test.body)
		})
		proxy, _ := startProxy(t, api.URL+"/v1?version=1")
		if err := proxy.CheckKey(t.Context(), keyCheck); outcome(err) != test.want {
			t.Errorf("%s: CheckKey returned %v, want %s", name, err, test.want)
		}
	}
}

func TestAWrongAddressIsToldFromAnOutage(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.HandlerFunc(respondEmpty))
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	proxy, _ := startProxy(t, untrusted.URL)
	if err := proxy.CheckKey(t.Context(), keyCheck); outcome(err) != "no server" || !strings.Contains(err.Error(), "authority") {
		t.Errorf("with an unknown authority, CheckKey returned %v", err)
	}

	for want, failure := range map[string]error{"no server": &net.DNSError{IsNotFound: true}, "outage": &net.DNSError{IsTimeout: true}} {
		proxy.transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, &net.OpError{Err: failure} }
		if err := proxy.CheckKey(t.Context(), keyCheck); outcome(err) != want {
			t.Errorf("after %#v, CheckKey returned %v, want %s", failure, err, want)
		}
	}
}
