package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
)

// metricsHandler serves /metrics, and on a gateway also each agent's load for an autoscaler.
func (s service) metricsHandler(parts *components) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", parts.metrics.Handler())
	if !s.hasGateway {
		return mux
	}
	for _, agent := range s.settings.Agents() {
		gauge := func(name, help string, pick func(broker.Load) int64) {
			parts.metrics.Gauge(name, help, agent, func() float64 {
				ctx, cancel := context.WithTimeout(context.Background(), time.Second)
				defer cancel()
				load, err := parts.broker.Load(ctx, agent)
				if err != nil {
					return math.NaN()
				}
				return float64(pick(load))
			})
		}
		gauge("agentshim_queue_depth", "Jobs that wait for a worker. Every gateway gives the same.", func(l broker.Load) int64 { return l.Waiting })
		gauge("agentshim_jobs_running", "Jobs that a worker has. Every gateway gives the same.", func(l broker.Load) int64 { return l.Running })
		mux.HandleFunc("GET /load/"+agent, func(w http.ResponseWriter, r *http.Request) {
			load, err := parts.broker.Load(r.Context(), agent)
			if err != nil {
				writeStatus(w, http.StatusServiceUnavailable, "unavailable")
				return
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, "{\"jobs\":%d}\n", load.Waiting+load.Running) // running ones count, or their worker would be scaled away
		})
	}
	return mux
}
