package main

import (
	"path/filepath"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/tools/browser"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchStored compares calls on a store of 100,000 jobs with calls on a store of 100, and then times the console on the larger.
func benchStored(t testenv.T, o options) {
	small := startSeededDeployments(t, 100)
	large := startSeededDeployments(t, 100_000)
	calls := []struct {
		tool string
		args rig.Args
		want string
	}{
		{"list_jobs", rig.Args{"status_filter": "all"}, "failing test"},
		{"list_sessions", rig.Args{"limit": 10}, "past-"},
		{"send_message", rig.Args{"agent": "claude", "context_id": "now", "text": "hello"}, "completed"},
	}
	results := newTable("stored", "100 jobs", "100,000 jobs in 10,000 contexts", "ratio")
	for i := range large {
		smallClient := small[i].gateway.Client()
		largeClient := large[i].gateway.Client()
		for _, call := range calls {
			var onSmall, onLarge samples
			waitForIdleCPU()
			for range 20 * o.rounds {
				onSmall.measure(func() { rig.Contains(t, smallClient.Call(call.tool, call.args).Text, call.want) })
				onLarge.measure(func() { rig.Contains(t, largeClient.Call(call.tool, call.args).Text, call.want) })
			}
			results.addRow(large[i].name+", "+call.tool, onSmall, onLarge, ratio(onLarge, onSmall))
		}
	}
	results.print(t)
	timeConsole(t, o, large)
}

// startSeededDeployments is like startDeployments, but both stores hold that many finished jobs.
func startSeededDeployments(t testenv.T, jobs int) []deployment {
	seed := seedJobs(t, jobs)
	split := rig.New(t).StandIn().Split()
	serve := rig.New(t).StandIn().Serve()
	gateway := split.Gateway()
	split.Worker("claude")

	serve.Stop() // Only one process can open its store.
	bolt, err := store.OpenBolt(filepath.Join(serve.DataDir, "state", "store.db"))
	testenv.Must(t, err)
	seed.copyTo(t, bolt)
	testenv.Must(t, bolt.Close())
	redis, err := store.OpenRedis(split.Env["SHIM_REDIS_URL"])
	testenv.Must(t, err)
	seed.copyTo(t, redis)
	testenv.Must(t, redis.Close())
	serve.Start()
	return []deployment{{name: serveName, gateway: serve}, {name: splitName, gateway: gateway}}
}

// timeConsole times the console's pages, from opening one until it shows its content.
func timeConsole(t testenv.T, o options, deployments []deployment) {
	results := newTable("the console, with 100,000 jobs", "until the page shows", "the slowest")
	for _, d := range deployments {
		talk := d.gateway.Client().Talk("claude", rig.Args{"context_id": "large"})
		manyEvents := talk.Say("[[busy 5000]] [[say all done]]").JobID
		largeDiff := talk.Say("[[shell seq 750000 > five-megabytes]]").JobID
		b := browser.New(t)
		b.SignIn(d.gateway.URL, rig.Token)
		for _, page := range []struct {
			name  string
			route string
			shows []string
		}{
			{"overview", "overview", []string{"Workers", "Failures"}},
			{"jobs", "jobs", []string{"five-megabytes"}},
			{"conversations", "conversations", []string{"past-9999"}},
			{"a search for a recent job", "jobs?words=failing+99990", []string{"Look at failing test 99990"}},
			{"a search, until it says how far it is", "jobs?words=nowhere", []string{"Searching further back"}},
			{"a search for the oldest job", "jobs?words=needle", []string{"the needle"}},
			{"a search for the oldest conversation", "conversations?words=needle", []string{"past-0"}},
			{"a conversation", "conversation?agent=claude&id=large", []string{"all done", "five-megabytes", "Export"}},
			{"10,000 events", "job?id=" + manyEvents, []string{"all done", "step 5000"}},
			{"a diff of 5 MB", "job?id=" + largeDiff, []string{"+1000\n", "Show more"}},
		} {
			var took samples
			for range o.rounds {
				b.Open("about:blank")
				waitForIdleCPU()
				took.measure(func() {
					b.Open(d.gateway.URL + "/#/" + page.route)
					b.Sees(page.shows...)
				})
				time.Sleep(50 * time.Millisecond)
			}
			results.addRow(d.name+", "+page.name, took, rounded(took.quantile(1), 0))
		}
	}
	results.print(t)
}
