package client

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newTestClient returns a client of a loopback server that runs the handler.
func newTestClient(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &Client{URL: server.URL, HTTP: server.Client(), Token: func(context.Context) (string, error) { return "token", nil }}
}

// roundTripper answers requests with no network, for tests on fake time.
type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newFakeClient(roundTrip roundTripper) *Client {
	return &Client{URL: "http://gateway.invalid", HTTP: &http.Client{Transport: roundTrip}}
}

// record returns the response that a handler gives.
func record(handler http.HandlerFunc, r *http.Request) *http.Response {
	recorder := httptest.NewRecorder()
	handler(recorder, r)
	return recorder.Result()
}
