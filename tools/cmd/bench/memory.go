package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func withMetrics() rig.Env { return rig.Env{"SHIM_METRICS_LISTEN": testenv.FreeAddress()} }

// metric reads one series from a service that was started with that environment.
func metric(env rig.Env, series string) (value float64) {
	_, rest, _ := strings.Cut(rig.Get("http://"+env["SHIM_METRICS_LISTEN"]+"/metrics"), "\n"+series+" ")
	_, _ = fmt.Sscan(rest, &value) // one that is not there yet is 0
	return value
}

func residentMiB(env rig.Env) float64 {
	return metric(env, "process_resident_memory_bytes") / (1 << 20)
}

func benchMemory(t testenv.T, o options) {
	const waiters = 5000
	var ready samples
	var idle float64
	for range o.rounds {
		r := rig.New(t)
		env := withMetrics()
		var serve *rig.Service
		ready.time(func() { serve = r.Serve(env) })
		time.Sleep(3 * time.Second)
		idle = max(idle, residentMiB(env))
		serve.Stop()
	}

	r := rig.New(t).StandIn().Split()
	env := withMetrics()
	gateway := r.Gateway(env)
	r.Worker("claude")
	client := gateway.Client()
	ids := make([]string, 500)
	for i := range ids {
		ids[i] = client.Talk("claude").Send("[[wait 10m]]", rig.Args{"wait_s": 0}).JobID
	}
	var peak float64
	together(waiters+1, func(i int) {
		if i < waiters {
			time.Sleep(time.Duration(i) * time.Millisecond)
			rig.Contains(t, postTool(t, gateway, "wait_for_job", object{"job_id": ids[i%len(ids)]}), "killed")
			return
		}
		testenv.Eventually(t, time.Minute, "all calls wait", func() bool { return metric(env, "process_open_fds") > waiters })
		for range 20 {
			time.Sleep(time.Second)
			peak = max(peak, residentMiB(env))
		}
		for _, id := range ids {
			client.Call("kill_job", rig.Args{"job_id": id})
		}
	})
	report(t, "serve, from its start to /readyz\t"+ready.String(), fmt.Sprintf("idle serve\t%.0f MiB", idle), fmt.Sprintf("a gateway with %d waiting calls\t%.0f MiB", waiters, peak))
}
