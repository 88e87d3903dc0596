package gateway

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/usage"
)

// serveOverview says who the caller is, and how their agents are.
func (g *Gateway) serveOverview(w http.ResponseWriter, r *http.Request) {
	type agent struct {
		Name string `json:"name"`
		bus.Readiness
		broker.Load
	}
	conn := connectionFrom(r.Context())
	agents := make([]agent, len(conn.caller.Agents))
	errs := make([]error, len(conn.caller.Agents))
	var asking sync.WaitGroup
	for i, name := range conn.caller.Agents {
		asking.Go(func() {
			agents[i] = agent{Name: name, Readiness: g.readiness(r.Context(), name, conn.client.Profile)}
			agents[i].Load, errs[i] = g.broker.Load(r.Context(), name)
		})
	}
	workers, err := g.bus.WorkerLoads(r.Context())
	asking.Wait()
	if err := errors.Join(append(errs, err)...); err != nil {
		writeFailure(w, job.AsError(err, job.StoreError))
		return
	}
	workers = slices.DeleteFunc(workers, func(worker bus.WorkerLoad) bool { return !conn.caller.MayUse(worker.Agent) })
	slices.SortFunc(workers, func(a, b bus.WorkerLoad) int { return strings.Compare(a.Agent+a.Name, b.Agent+b.Name) })
	overview := map[string]any{
		"caller": conn.caller.Name, "callerId": conn.caller.ID, "admin": conn.caller.Admin, "agents": agents, "workers": workers, "traceUrl": g.settings.TraceURL,
	}
	if conn.caller.Admin && r.URL.Query().Has("callers") {
		overview["callers"] = g.recentCallers(r.Context())
	}
	if conn.client.Folder == "" {
		overview["url"] = conn.baseURL
	}
	writeJSON(w, http.StatusOK, overview)
}

// recentCallers returns the ID and the name of each.
func (g *Gateway) recentCallers(ctx context.Context) [][2]string {
	rows, _ := usage.Read(ctx, g.store, "", 30) // they only fill a filter
	callers := make([][2]string, len(rows))
	for i, row := range rows {
		callers[i] = [2]string{row.CallerID, row.Caller}
	}
	slices.SortFunc(callers, func(a, b [2]string) int { return strings.Compare(a[1]+a[0], b[1]+b[0]) })
	return slices.Compact(callers)
}
