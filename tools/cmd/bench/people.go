package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchPeople measures how soon an answer or a steer gets through.
func benchPeople(t testenv.T, o options) {
	benchArrivals(t, o)
	results := newTable("until the model is asked", "an answer", "a follow-up", "ratio",
		"after a step with a steer", "after one without", "difference")
	for _, agent := range o.agents {
		r := rig.New(t).Only(agent)
		talk := r.Serve().Client().Talk(agent, rig.Args{"interactive": true, "permission": "full"})
		var answers, followUps, steered, unsteered samples
		for range 2 * o.rounds {
			talk.Say("Have the CLI running.")
			var waiting rig.Turn
			followUps.add(untilAsked(r, func() { waiting = talk.Send(rig.Question("Which?")) }))
			answers.add(untilAsked(r, func() { talk.Client.Reply(waiting, rig.Args{"answer": "This one."}) }))
			unsteered.add(afterStep(r, talk, ""))
			steered.add(afterStep(r, talk, "Stop."))
		}
		results.addRow(agent, answers, followUps, ratio(answers, followUps), steered, unsteered, difference(steered, unsteered))
	}
	results.print(t)
}

// untilAsked returns the time from the start of act until the next model request, for which act must wait.
func untilAsked(r *rig.Rig, act func()) time.Duration {
	before := len(r.Model.Requests(""))
	start := time.Now()
	act()
	return r.Model.Requests("")[before].At.Sub(start)
}

// afterStep returns the time from a command's end until the model is asked, with a steer during the command unless that is empty.
// It is 0 if the CLI has asked its model without waiting for the command.
func afterStep(r *rig.Rig, talk *rig.Conversation, steer string) time.Duration {
	effects := rig.NewEffects(r.T)
	release := effects.Hold(1)
	jobID := talk.Send(effects.Step(1), rig.Args{"wait_s": 0}).JobID
	effects.WaitFor(1)
	return max(0, untilAsked(r, func() {
		if steer != "" {
			talk.Client.Steer(jobID, steer)
		}
		time.Sleep(stepTime)
		release()
		talk.Client.Outcome(jobID)
	})-stepTime)
}

const stepTime = 200 * time.Millisecond

// benchArrivals measures the time from the start of a call until the CLI reads its message. Only the stand-in can tell that.
func benchArrivals(t testenv.T, o options) {
	arrivals := filepath.Join(testenv.Dir(t), "arrivals")
	newRig := func() *rig.Rig {
		r := rig.New(t).StandIn()
		r.Env = r.Env.With(rig.Env{"STANDIN_ARRIVALS": arrivals, "SHIM_PASS_ENV": "STANDIN_*", "SHIM_ISOLATION": "user"})
		return r
	}
	since := func(start time.Time) time.Duration {
		written, err := os.ReadFile(arrivals)
		testenv.Must(t, err)
		times := strings.Fields(string(written))
		last, err := strconv.ParseInt(times[len(times)-1], 10, 64)
		testenv.Must(t, err)
		return time.Unix(0, last).Sub(start)
	}
	local := newRig().Local()
	split := newRig().Split()
	split.Worker("claude")

	results := newTable("until the CLI reads it", "an answer", "its slowest", "a steer", "its slowest", "a follow-up")
	for _, route := range []struct {
		name   string
		client *rig.Client
	}{
		{"stdio, local engine", local.Stdio(testenv.Dir(t), nil)},
		{"HTTP, " + serveName, newRig().Serve().Client()},
		{"HTTP, " + splitName, split.Gateway().Client()},
	} {
		client := route.client
		talk := client.Talk("claude", rig.Args{"interactive": true})
		talk.Say("Have the CLI running.")
		var answers, steers, followUps samples
		for range 10 * o.rounds {
			start := time.Now()
			waiting := talk.Send(rig.Question("Which?"))
			followUps.add(since(start))

			start = time.Now()
			client.Reply(waiting, rig.Args{"answer": "[[wait 200ms]]", "wait_s": 0.05})
			answers.add(since(start))

			start = time.Now()
			client.Steer(waiting.JobID, "Stop.")
			client.Outcome(waiting.JobID)
			steers.add(since(start))
		}
		results.addRow(route.name, answers, rounded(answers.quantile(1), 1), steers, rounded(steers.quantile(1), 1), followUps)
	}
	results.print(t)
}
