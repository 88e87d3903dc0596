package main

import (
	"fmt"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchSoak repeats a mix of work, and reads what each process holds whenever all of it has ended.
func benchSoak(t testenv.T, o options) {
	type watched struct {
		name    string
		env     rig.Env
		service *rig.Service
	}
	shortLived := rig.Env{"SHIM_KEEP_JOBS_S": "30", "SHIM_SPARES": "1"}
	split := rig.New(t).StandIn().Split()
	all := []watched{{name: "serve"}, {name: "gateway"}, {name: "worker"}}
	for i, start := range []func(...rig.Env) *rig.Service{rig.New(t).StandIn().Serve, split.Gateway, func(env ...rig.Env) *rig.Service { return split.Worker("claude", env...) }} {
		all[i].env = withMetrics()
		all[i].service = start(all[i].env, shortLived)
	}
	clients := []*rig.Client{all[0].service.Client(), all[1].service.Client()}
	rows := []string{"minute\tconversations\tprocess\tresident MiB\tlive heap MiB\tgoroutines\tfiles\tCLIs"}
	rounds := 0
	for part, start := 1, time.Now(); part <= 5; part++ {
		for ; time.Since(start) < o.soak*time.Duration(part)/5; rounds++ {
			together(len(clients), func(i int) { mixOfWork(clients[i]) })
			time.Sleep(300 * time.Millisecond)
		}
		time.Sleep(5 * time.Second)
		for _, w := range all {
			rows = append(rows, fmt.Sprintf("%.0f\t%d\t%s\t%.0f\t%.1f\t%.0f\t%.0f\t%d", time.Since(start).Minutes(), rounds, w.name, residentMiB(w.env),
				metric(w.env, "go_memstats_next_gc_bytes")/(2<<20), metric(w.env, "go_goroutines"), metric(w.env, "process_open_fds"), len(w.service.Keepers())))
		}
	}
	report(t, rows...)
}

func mixOfWork(client *rig.Client) {
	talk := client.Talk("claude")
	talk.Say("[[shell seq 5000 > numbers]]")
	for range 5 {
		talk.Say("[[count 3000]]")
	}
	client.Call("read_file", rig.Args{"context_id": talk.Args["context_id"], "path": "numbers"})
	talk.Send("[[crash]]").Want(client.T, "failed", "cli_error")
	client.Call("kill_job", rig.Args{"job_id": talk.Send("[[wait 1m]]", rig.Args{"wait_s": 0.05}).JobID})
	client.Answer(client.Ask("claude", "one"))
	client.Jobs(rig.Args{"status_filter": "all"})
	client.Call("reset_session", talk.Args)
}
