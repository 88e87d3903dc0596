package gateway

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/config"
)

func TestAPanicInACallEndsOnlyThatCall(t *testing.T) {
	settings, err := config.Load(map[string]string{"SHIM_TOKEN": "token"})
	testenv.Must(t, err)
	g, err := New(Options{Settings: settings, Version: "test", Backend: &backend.Backend{}}) // with no broker, a tool that needs it panics
	testenv.Must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer token")
		g.Handler().ServeHTTP(w, r)
	}))
	defer server.Close()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(context.Background(), &mcp.StreamableClientTransport{Endpoint: server.URL + "/mcp"}, nil)
	testenv.Must(t, err)
	defer session.Close()
	if _, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "list_sessions"}); err == nil || !strings.Contains(err.Error(), "hit a bug") {
		t.Errorf("the call gave %v", err)
	}
	_, err = session.ListTools(t.Context(), nil)
	testenv.Must(t, err)
}
