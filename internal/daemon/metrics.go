package daemon

import (
	"context"
	"math"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/agentshim/agentshim/internal/httpserver"
	"github.com/agentshim/agentshim/pkg/broker"
)

const gaugeTimeout = time.Second

// metricsHandler serves /metrics. A process with a gateway also serves /load/AGENT, for an autoscaler.
func (d Daemon) metricsHandler(shared *Resources) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", shared.Metrics.Handler())
	if d.Settings.SandboxSocket != "" {
		return refuseOwnPod(mux)
	}
	if d.NewGateway == nil {
		return mux
	}
	for _, agent := range d.Settings.Agents() {
		load := agentLoad{broker: shared.Broker, agent: agent}
		shared.Metrics.Gauge("agentshim_queue_depth", "Jobs that wait for a worker. Every gateway reports the same number.",
			agent, load.gauge(func(l broker.Load) int64 { return l.Waiting }))
		shared.Metrics.Gauge("agentshim_jobs_running", "Jobs that a worker is running. Every gateway reports the same number.",
			agent, load.gauge(func(l broker.Load) int64 { return l.Running }))
		mux.Handle("GET /load/"+agent, load)
	}
	return mux
}

// refuseOwnPod keeps a handler from the agents, who share their worker's network.
func refuseOwnPod(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		peer, err := netip.ParseAddrPort(r.RemoteAddr)
		if err != nil || local == nil || local.IP.IsLoopback() || peer.Addr().IsLoopback() || local.IP.Equal(peer.Addr().AsSlice()) {
			http.Error(w, "these metrics are served only to other pods", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// agentLoad reports how many unfinished jobs one agent has.
type agentLoad struct {
	broker *broker.Broker
	agent  string
}

// gauge returns a function that reads one of the load's numbers, or NaN if the store does not answer.
func (a agentLoad) gauge(pick func(broker.Load) int64) func() float64 {
	return func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), gaugeTimeout)
		defer cancel()
		load, err := a.broker.Load(ctx, a.agent)
		if err != nil {
			return math.NaN()
		}
		return float64(pick(load))
	}
}

// ServeHTTP counts the running jobs as well as the waiting ones, or the autoscaler would remove the workers that run them.
func (a agentLoad) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	load, err := a.broker.Load(r.Context(), a.agent)
	if err != nil {
		httpserver.WriteJSON(w, http.StatusServiceUnavailable, httpserver.Status{Status: "unavailable"})
		return
	}
	httpserver.WriteJSON(w, http.StatusOK, map[string]int64{"jobs": load.Waiting + load.Running + load.Reserved})
}
