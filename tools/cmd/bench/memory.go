package main

import (
	"fmt"
	"sync"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const (
	waitingCalls = 5000
	awaitedJobs  = 500
)

// benchMemory measures how soon serve is ready, its memory when idle, and a gateway's memory with many waiting calls.
func benchMemory(t testenv.T, o options) {
	var untilReady samples
	var idleMiB float64
	for range o.rounds {
		r := rig.New(t)
		serveMetrics := newMetrics()
		var serve *rig.Service
		untilReady.measure(func() { serve = r.Serve(serveMetrics.env()) })
		time.Sleep(3 * time.Second)
		idleMiB = max(idleMiB, serveMetrics.residentMiB())
		serve.Stop()
	}
	var results table
	results.addRow("serve, from its start to /readyz", untilReady)
	results.addRow("idle serve", rounded(idleMiB, 0)+" MiB")
	results.addRow(fmt.Sprintf("a gateway with %d waiting calls", waitingCalls), rounded(peakMiBWithWaitingCalls(t), 0)+" MiB")
	results.print(t)
}

// peakMiBWithWaitingCalls returns the most resident memory that a gateway has during 20 seconds in which all calls wait.
func peakMiBWithWaitingCalls(t testenv.T) float64 {
	r := rig.New(t).StandIn().Split()
	gatewayMetrics := newMetrics()
	gateway := r.Gateway(gatewayMetrics.env())
	r.Worker("claude")
	client := gateway.Client()
	jobIDs := make([]string, awaitedJobs)
	for i := range jobIDs {
		jobIDs[i] = client.Talk("claude").Send("[[wait 10m]]", rig.Args{"wait_s": 0}).JobID
	}

	var calls sync.WaitGroup
	for i := range waitingCalls {
		calls.Go(func() {
			time.Sleep(time.Duration(i) * time.Millisecond) // The calls connect one after another.
			rig.Contains(t, postTool(t, gateway, "wait_for_job", object{"job_id": jobIDs[i%awaitedJobs]}), "killed")
		})
	}
	testenv.Eventually(t, time.Minute, "all calls wait", func() bool { return gatewayMetrics.read("process_open_fds") > waitingCalls })
	var peak float64
	for range 20 {
		time.Sleep(time.Second)
		peak = max(peak, gatewayMetrics.residentMiB())
	}
	for _, id := range jobIDs {
		client.Call("kill_job", rig.Args{"job_id": id})
	}
	calls.Wait()
	return peak
}
