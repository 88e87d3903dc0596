// Package a2a is the A2A front. Each agent is a server of its own under /agents/NAME, and a task is a job.
package a2a

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

const keepAlive = 5 * time.Second

// AddRoutes serves /agents/NAME/ in JSON-RPC, and the paths below it in REST. The mux's requests must have been authenticated,
// and have passed httpio.Meter and httpio.Splicing.
func AddRoutes(mux *http.ServeMux, s *service.Service) {
	methods := &a2asrv.InterceptedHandler{
		Handler: newRequestHandler(s),
		Logger:  slog.New(slog.DiscardHandler), // the library would log prompts
	}
	withKeepAlive := a2asrv.WithTransportKeepAlive(keepAlive)
	handler := transports{
		rpc:       a2asrv.NewJSONRPCHandler(methods, withKeepAlive),
		legacyRPC: a2av0.NewJSONRPCHandler(methods, withKeepAlive),
		rest:      a2asrv.NewRESTHandler(methods, withKeepAlive),
	}
	mux.Handle("/agents/{agent}", handler)
	mux.Handle("/agents/{agent}/", handler)
}

// transports narrows a request's connection to the agent in its path, and passes it to the library's handler for its binding.
type transports struct {
	rpc       http.Handler
	legacyRPC http.Handler
	rest      http.Handler
}

func (t transports) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	agent := r.PathValue("agent")
	conn := httpio.Connection(r.Context())
	if !slices.Contains(conn.Settings.Agents(), agent) {
		writeNoSuchAgent(w, conn.Settings)
		return
	}
	conn, err := conn.Narrowed(agent)
	if err != nil {
		httpio.WriteError(w, http.StatusForbidden, err.Error())
		return
	}
	if r.ContentLength != 0 && !mayBeJSON(r.Header.Get("Content-Type")) {
		w.WriteHeader(http.StatusUnsupportedMediaType)
		_, _ = io.WriteString(w, "send Content-Type: application/json\n")
		return
	}

	budget.KeepRequest(r.Context(), int64(httpio.BodySize(r))) // the library holds on to the encoded parameters
	ctx, span := httpio.StartSpan(r, "a2a "+agent)
	defer span.End()
	version := versionOf(r)
	r = r.Clone(httpio.WithConnection(ctx, conn))
	r.Header.Set(sdk.SvcParamVersion, version)
	r.Header.Set("Accept", "application/json") // a stream that cannot begin is then answered with a plain error
	w.Header().Set("X-Accel-Buffering", "no")
	prefix := "/agents/" + agent
	switch {
	case strings.TrimSuffix(r.URL.Path, "/") != prefix:
		http.StripPrefix(prefix, t.rest).ServeHTTP(w, r)
	case version == "" || isLegacy(version): // the specification says that a request with no version is of 0.3
		t.legacyRPC.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), legacyKey{}, true)))
	default:
		t.rpc.ServeHTTP(w, r)
	}
}

func mayBeJSON(contentType string) bool {
	return contentType == "" || strings.Contains(strings.ToLower(contentType), "json")
}

// versionOf returns the version of A2A that a request names in its header or its query, or "".
func versionOf(r *http.Request) string {
	return cmp.Or(r.Header.Get(sdk.SvcParamVersion), r.URL.Query().Get(sdk.SvcParamVersion))
}

// isLegacy reports whether a version is 0.3.
func isLegacy(version string) bool { return strings.HasPrefix(version, string(a2av0.Version)) }

func writeNoSuchAgent(w http.ResponseWriter, settings *config.Settings) {
	httpio.WriteError(w, http.StatusNotFound, "no such agent: use one of "+strings.Join(settings.Agents(), ", "))
}
