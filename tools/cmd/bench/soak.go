package main

import (
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// soakReadings is how many times the soak stops to read each process's resources.
const soakReadings = 5

// soakedProcess is a process whose resources are watched for leaks.
type soakedProcess struct {
	name    string
	metrics metrics
	service *rig.Service
}

func startSoaked(name string, start func(...rig.Env) *rig.Service) soakedProcess {
	m := newMetrics()
	// Jobs expire quickly, so that their deletion is soaked too.
	service := start(m.env(), rig.Env{"SHIM_KEEP_JOBS_S": "30", "SHIM_SPARES": "1"})
	return soakedProcess{name: name, metrics: m, service: service}
}

// benchSoak looks for leaks. It repeats a mix of work, and at intervals lets all work end and reads what each process holds.
func benchSoak(t testenv.T, o options) {
	split := rig.New(t).StandIn().Split()
	serve := startSoaked("serve", rig.New(t).StandIn().Serve)
	gateway := startSoaked("gateway", split.Gateway)
	worker := startSoaked("worker", func(env ...rig.Env) *rig.Service { return split.Worker("claude", env...) })
	clients := []*rig.Client{serve.service.Client(), gateway.service.Client()}

	results := newTable("minute", "conversations", "process", "resident MiB", "live heap MiB", "goroutines", "files", "CLIs")
	start := time.Now()
	conversations := 0
	for reading := 1; reading <= soakReadings; reading++ {
		for time.Since(start) < o.soak*time.Duration(reading)/soakReadings {
			inParallel(len(clients), func(i int) { runMixedWork(clients[i]) })
			conversations++
			time.Sleep(300 * time.Millisecond)
		}
		time.Sleep(5 * time.Second)
		for _, p := range []soakedProcess{serve, gateway, worker} {
			// By default, Go's next collection is due at twice the live heap.
			liveHeapMiB := p.metrics.read("go_memstats_next_gc_bytes") / 2 / (1 << 20)
			results.addRow(
				rounded(time.Since(start).Minutes(), 0),
				conversations,
				p.name,
				rounded(p.metrics.residentMiB(), 0),
				rounded(liveHeapMiB, 1),
				rounded(p.metrics.read("go_goroutines"), 0),
				rounded(p.metrics.read("process_open_fds"), 0),
				len(p.service.Reapers()),
			)
		}
	}
	results.print(t)
}

// runMixedWork holds one conversation that has turns, a crash and a kill, and then resets it.
func runMixedWork(client *rig.Client) {
	talk := client.Talk("claude")
	talk.Say("[[shell seq 5000 > numbers]]")
	for range 5 {
		talk.Say("[[count 3000]]")
	}
	client.Call("read_file", rig.Args{"context_id": talk.Args["context_id"], "path": "numbers"})
	talk.Send("[[crash]]").Want(client.T, "failed", "cli_error")
	running := talk.Send("[[wait 1m]]", rig.Args{"wait_s": 0.05})
	client.Call("kill_job", rig.Args{"job_id": running.JobID})
	client.Answer(client.Ask("claude", "one"))
	client.Jobs(rig.Args{"status_filter": "all"})
	client.Call("reset_session", talk.Args)
}
