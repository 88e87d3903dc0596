package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// A conversation takes a prompt and returns the answer. The first one may have to start a process.
type conversation struct {
	say func(prompt string) string
	end func()
}

type contender struct {
	name string
	// begin does what may be done before the first prompt is known.
	begin           func() conversation
	first, followUp samples
}

// Gemini's default model costs a second request for each prompt, so every contender names one.
const geminiModel = "gemini-2.5-pro"

func benchTurns(t testenv.T, o options) {
	for _, agent := range o.agents {
		r := rig.New(t).Only(agent)
		r.Model.Forget = true
		r.Env["SHIM_GEMINI_MODEL"] = geminiModel
		bare := newBare(r, agent)
		spares := rig.Env{"SHIM_SPARES": "1", "SHIM_LOG_LEVEL": "debug"}
		serve, cold := r.Serve(spares), r.Serve(rig.Env{"SHIM_DATA_DIR": testenv.Dir(t)})
		gateway, worker := r.Split().Gateway(), r.Worker(agent, spares)

		warm := &contender{name: "bare CLI, persistent mode", begin: bare.persistent}
		perTurn := &contender{name: "a new process for each turn", begin: bare.oneShot}
		ours := []*contender{
			{name: "serve", begin: through(t, agent, serve, serve)},
			{name: "gateway and worker", begin: through(t, agent, gateway, worker)},
		}
		all := append([]*contender{warm, perTurn}, append(ours, &contender{name: "serve, no spare", begin: through(t, agent, cold, nil)})...)
		for range o.rounds {
			race(t, all, o.followUps)
		}

		table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
		fmt.Fprintf(table, "\n%s\tfirst turn\tof a new process\tfollow-up\tover bare\tof a new process\n", agent)
		for _, c := range all {
			fmt.Fprintf(table, "%s\t%v\t%.0f%%\t%v\t%+.1f\t%.0f%%\n", c.name, c.first, 100*c.first.median()/perTurn.first.median(),
				c.followUp, c.followUp.median()-warm.followUp.median(), 100*c.followUp.median()/perTurn.followUp.median())
		}
		testenv.Must(t, table.Flush())
		for _, service := range []*rig.Service{serve, cold, gateway, worker} {
			service.Stop()
		}
	}
}

// race holds one conversation with each contender. The pauses let what a turn set off in the
// background, such as the next spare's start, end before another contender is timed.
func race(t testenv.T, all []*contender, followUps int) {
	conversations := make([]conversation, len(all))
	say := func(i, turn int) {
		if answer, want := conversations[i].say("[[note x]] [[recall]]"), "You told me: x"+strings.Repeat(", x", turn); answer != want {
			t.Fatalf("%s answered %q, want %q", all[i].name, answer, want)
		}
	}
	for i, c := range all {
		conversations[i] = c.begin()
		waitForQuiet()
		c.first.time(func() { say(i, 0) })
	}
	for turn := 1; turn <= followUps; turn++ {
		waitForQuiet()
		for offset := range all {
			i := (turn + offset) % len(all)
			time.Sleep(60 * time.Millisecond)
			all[i].followUp.time(func() { say(i, turn) })
		}
	}
	for _, c := range conversations {
		c.end()
	}
}

// waitForQuiet waits until the machine has been all but idle for a while, or for five seconds.
func waitForQuiet() {
	for range 20 {
		if busy, err := cpu.Percent(250*time.Millisecond, false); err != nil || busy[0] < 10 {
			return
		}
	}
}

// through talks to a gateway, once the worker, if one is given, has a spare ready.
func through(t testenv.T, agent string, gateway, worker *rig.Service) func() conversation {
	client, begun := gateway.Client(), 0
	return func() conversation {
		begun++
		testenv.Eventually(t, time.Minute, "a spare is ready", func() bool { return worker == nil || strings.Count(worker.Log(), "spare ready") >= begun })
		talk := client.Talk(agent)
		return conversation{
			say: func(prompt string) string { return talk.Say(prompt).Output },
			end: func() { client.Call("reset_session", talk.Args) },
		}
	}
}
