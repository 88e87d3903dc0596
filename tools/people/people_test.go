// Package people_test answers, approves, steers, attaches and rewinds through each interface, with the real CLIs.
package people_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// conversation is the context_id that every test uses.
const conversation = "schema"

// front is one interface of one gateway, as a person or their program uses it.
// Each method that sends words also attaches one image.
type front interface {
	// begin starts the conversation with an interactive turn under the permission read. It returns once the turn has asked,
	// and checks that the person is shown each of the parts.
	begin(text string, shown ...string)
	answer(jobID, text string)
	// allow waits for the job's approval, checks that it shows the command, and allows it.
	allow(jobID, command string)
	steer(jobID, text string)
	// rewind goes back to the first turn, and returns the context_id in which to go on from there.
	rewind() string
}

// place is where a front is opened.
type place struct {
	t       *testing.T
	rig     *rig.Rig
	gateway *rig.Service
	agent   string
}

func forEachAgent(t *testing.T, test func(t *testing.T, one, two place)) {
	t.Parallel()
	for _, agent := range config.BuiltInAgents() {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).Only(agent).Split()
			r.Worker(agent)
			test(t, place{t, r, r.Gateway(), agent}, place{t, r, r.Gateway(), agent})
		})
	}
}

func (p place) lastRequest() *scripted.Request {
	requests := p.rig.Model.Requests("")
	return requests[len(requests)-1]
}

// useEachCapability has each reply arrive at another gateway than the one that showed what it replies to.
func useEachCapability(t *testing.T, open func(place) front) {
	forEachAgent(t, func(t *testing.T, one, two place) {
		here := open(one)
		there := open(two)
		client := one.gateway.Client()
		talk := client.Talk(one.agent, rig.Args{"context_id": conversation})

		here.begin(rig.Question("Which <b>database</b>?", "Postgres", "SQLite"), "Which <b>database</b>?", "Postgres", "SQLite")
		first := client.Jobs(nil)[0]
		const command = "echo made >> log"
		there.answer(first, "The small one. "+rig.AskToRun("edit", command))
		here.allow(first, command)
		rig.Equal(t, client.Outcome(first).ChangedFiles, []string{"log"})
		rig.Equal(t, strings.Count(one.lastRequest().Body, "The small one."), 1)

		effects := rig.NewEffects(t)
		release := effects.Hold(1)
		second := talk.Send("Plant thistles. "+effects.Steps(1, 2), rig.Args{"wait_s": 0}).JobID
		effects.WaitFor(1)
		there.steer(second, "Stop, wrong file. [[say turned]]")
		release()
		rig.Equal(t, []any{client.Outcome(second).Output, effects.Seen()}, []any{"turned", []int{1}})
		rig.Equal(t, len(one.lastRequest().Images), 3)

		after := talk.Say("[[shell ls; cat log]]", rig.Args{"context_id": there.rewind()})
		rig.Contains(t, after.Output, "made")
		rig.Lacks(t, after.Output, rig.StepsFile)
		rig.Lacks(t, one.lastRequest().Body, "thistles", "wrong file")
		rig.Equal(t, len(one.lastRequest().Images), 2)
	})
}
