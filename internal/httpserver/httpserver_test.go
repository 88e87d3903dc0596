package httpserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

func TestTheProbesFollowTheProcess(t *testing.T) {
	server, err := Listen("")
	testenv.Must(t, err)
	want := func(path, want string) {
		t.Helper()
		response := httptest.NewRecorder()
		server.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		if got := fmt.Sprint(response.Code, " ", strings.TrimSpace(response.Body.String())); got != want {
			t.Errorf("%s gave %s, want %s", path, got, want)
		}
	}
	want("/healthz", `200 {"status":"ok"}`)
	want("/readyz", `503 {"status":"starting"}`)
	want("/mcp", `503 {"status":"starting"}`)

	var problem error
	server.Open(http.NotFoundHandler(), func(context.Context) error { return problem })
	want("/readyz", `200 {"status":"ok"}`)
	want("/mcp", "404 404 page not found")

	problem = errors.New("dial redis.internal: refused")
	want("/healthz", `200 {"status":"ok"}`)
	want("/readyz", `503 {"status":"unavailable"}`)

	problem = &backend.NotReady{Reason: "the store is full", Cause: problem}
	want("/readyz", `503 {"status":"unavailable","reason":"the store is full"}`)
}

func TestCloseLetsARequestFinish(t *testing.T) {
	server, err := Listen("127.0.0.1:0")
	testenv.Must(t, err)
	closing := make(chan struct{})
	closed := make(chan struct{})
	server.server.RegisterOnShutdown(func() { close(closing) })
	server.Open(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		go func() {
			server.Close()
			close(closed)
		}()
		<-closing
		fmt.Fprint(w, "answer")
	}), nil)

	response, err := http.Get("http://" + server.Address())
	testenv.Must(t, err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); string(body) != "answer" {
		t.Errorf("got %q (%v)", body, err)
	}
	<-closed
}
