package main

import (
	"strings"
	"time"

	"github.com/google/uuid"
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
	begin func() conversation
	// firstOnly says that it has no follow-ups, or none that differ from another contender's.
	firstOnly       bool
	first, followUp samples
}

// Gemini's default model costs a second request for each prompt, so every contender names one.
const geminiModel = "gemini-2.5-pro"

func realRig(t testenv.T, agent string) *rig.Rig {
	r := rig.New(t).Only(agent)
	r.Model.Forget = true
	r.Env["SHIM_GEMINI_MODEL"] = geminiModel
	return r
}

// race holds one conversation with each contender. The pauses let what a turn set off in the
// background, such as the next spare's start, end before another contender is timed.
func race(t testenv.T, all []*contender, followUps int) {
	conversations := make([]conversation, len(all))
	say := func(i, turn int) {
		if answer, want := conversations[i].say("[[note x]] [[recall]] [[say .]]"), "You told me: x"+strings.Repeat(", x", turn)+"."; !strings.Contains(answer, want) {
			t.Fatalf("%s answered %q, want %q", all[i].name, answer, want)
		}
	}
	for i, c := range all {
		conversations[i] = c.begin()
		time.Sleep(300 * time.Millisecond) // a worker waits for a lull before it starts a spare
		waitForQuiet()
		c.first.time(func() { say(i, 0) })
	}
	for turn := 1; turn <= followUps; turn++ {
		waitForQuiet()
		for offset := range all {
			if i := (turn + offset) % len(all); !all[i].firstOnly {
				time.Sleep(60 * time.Millisecond)
				all[i].followUp.time(func() { say(i, turn) })
			}
		}
	}
	for _, c := range conversations {
		c.end()
	}
}

// waitForQuiet waits until the machine has been all but idle for a while, or for five seconds.
func waitForQuiet() {
	for range 25 {
		if busy, err := cpu.Percent(200*time.Millisecond, false); err != nil || busy[0] < 12 {
			return
		}
	}
}

// ours is one agentshim. Its worker, if it is given, keeps a spare.
type ours struct {
	t               testenv.T
	agent           string
	gateway, worker *rig.Service
	begun           int
}

var withSpare = rig.Env{"SHIM_SPARES": "1", "SHIM_PERMISSION": "edit", "SHIM_LOG_LEVEL": "debug"}

func (o *ours) waitForSpare() {
	o.begun++
	testenv.Eventually(o.t, time.Minute, "a spare is ready", func() bool { return o.worker == nil || strings.Count(o.worker.Log(), "spare ready") >= o.begun })
}

func (o *ours) talk() conversation {
	o.waitForSpare()
	id := uuid.NewString()
	return conversation{
		say: func(prompt string) string { return postTurn(o.t, o.gateway, o.agent, id, prompt) },
		end: func() { postTool(o.t, o.gateway, "reset_session", object{"context_id": id}) },
	}
}

func (o *ours) ask() conversation {
	o.waitForSpare()
	return conversation{end: func() {}, say: func(prompt string) string {
		return postTool(o.t, o.gateway, "ask_"+o.agent, object{"prompt": prompt, "background": false})
	}}
}

// setUps are the two ways to run agentshim, with the stand-in for a CLI.
func setUps(t testenv.T, env rig.Env) []*rig.Service {
	split := rig.New(t).StandIn().Split()
	split.Worker("claude", env)
	return []*rig.Service{rig.New(t).StandIn().Serve(env), split.Gateway(env)}
}

var setUpNames = []string{"serve", "gateway and worker"}
