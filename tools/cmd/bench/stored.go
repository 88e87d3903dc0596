package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/tools/browser"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchStored sets 100,000 stored jobs beside 100, and then opens the console on them.
func benchStored(t testenv.T, o options) {
	var services [2][2]*rig.Service // by set-up, then few and many
	for i, count := range []int{100, 100_000} {
		past := pastJobs(t, count)
		split := rig.New(t).StandIn().Split()
		serve := rig.New(t).StandIn().Serve()
		gateway := split.Gateway()
		split.Worker("claude")
		serve.Stop()
		file, err := store.OpenBolt(filepath.Join(serve.DataDir, "state", "store.db"))
		testenv.Must(t, err)
		redis, err := store.OpenRedis(split.Env["SHIM_REDIS_URL"])
		testenv.Must(t, err)
		past.copyTo(t, file)
		past.copyTo(t, redis)
		serve.Start()
		services[0][i] = serve
		services[1][i] = gateway
	}
	rows := []string{"stored\t100 jobs\t100,000 jobs in 10,000 contexts\tratio"}
	for n, pair := range services {
		clients := []*rig.Client{pair[0].Client(), pair[1].Client()}
		for _, call := range []struct {
			tool, want string
			args       rig.Args
		}{
			{"list_jobs", "failing test", rig.Args{"status_filter": "all"}}, {"list_sessions", "past-", rig.Args{"limit": 10}},
			{"send_message", "completed", rig.Args{"agent": "claude", "context_id": "now", "text": "hello"}},
		} {
			var took [2]samples
			waitForQuiet()
			for range 20 * o.rounds {
				for i, client := range clients {
					took[i].time(func() { rig.Contains(t, client.Call(call.tool, call.args).Text, call.want) })
				}
			}
			rows = append(rows, fmt.Sprintf("%s, %s\t%v\t%v\t%s", setUpNames[n], call.tool, took[0], took[1], took[1].times(took[0])))
		}
	}
	report(t, rows...)
	timeConsole(t, o, services[0][1], services[1][1])
}

func timeConsole(t testenv.T, o options, services ...*rig.Service) {
	rows := []string{"the console, with 100,000 jobs\tuntil the page shows\tthe slowest"}
	for n, service := range services {
		talk := service.Client().Talk("claude", rig.Args{"context_id": "large"})
		events := talk.Say("[[busy 5000]] [[say all done]]").JobID
		diff := talk.Say("[[shell seq 750000 > five-megabytes]]").JobID
		b := browser.New(t)
		b.SignIn(service, rig.Token)
		for _, page := range []struct{ name, route, shows string }{
			{"overview", "overview", "Workers|Failures"}, {"jobs", "jobs", "five-megabytes"}, {"conversations", "conversations", "past-9999"},
			{"a conversation", "conversation?agent=claude&id=large", "all done|Download all"},
			{"10,000 events", "job?id=" + events, "all done|step 5000"}, {"a diff of 5 MB", "job?id=" + diff, "+1000\n|Show more"},
		} {
			var took samples
			for range o.rounds {
				b.Open("about:blank")
				waitForQuiet()
				took.time(func() {
					b.Open(service.URL + "/#/" + page.route)
					b.Sees(strings.Split(page.shows, "|")...)
				})
				time.Sleep(50 * time.Millisecond)
			}
			rows = append(rows, fmt.Sprintf("%s, %s\t%v\t%.0f", setUpNames[n], page.name, took, took.quantile(1)))
		}
	}
	report(t, rows...)
}
