package main

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/tools/rig"
)

const (
	// handOverSteps is the length of a turn that is handed over. Its worker is stopped in the last step but one.
	handOverSteps = 4
	// maxHandOvers bounds the samples with a prepared worker, since each takes many seconds.
	maxHandOvers = 2
)

// timeHandOvers moves turns from the bench's worker to a second one, which is empty at first. It returns the pauses.
func (b *stepBench) timeHandOvers() (toEmpty float64, toPrepared samples) {
	b.edits.commands = b.edits.commands[:min(len(b.edits.commands), handOverSteps)]
	second := newMetrics()
	b.rig.OrdinaryWorker(b.agent, second.env())
	b.settle(1)
	toEmpty = b.timeHandOver(func() {}) // A turn goes to the worker that has the repository.

	b.metrics = second
	for range min(b.rounds, maxHandOvers) {
		b.task(b.newPrompt())
		release := b.occupyWorker()
		b.worker.Start()
		b.task(b.newPrompt())
		b.settle(1)
		toPrepared = append(toPrepared, b.timeHandOver(release))
	}
	return toEmpty, toPrepared
}

// occupyWorker fills the one slot of the only worker, until release is called.
func (b *stepBench) occupyWorker() (release func()) {
	prompt := "[[wait 1h]] " + uuid.NewString()
	client := b.gateway.Client()
	jobID := client.Ask(b.agent, prompt)
	b.awaitRequests(prompt, 1)
	return func() { client.Call("kill_job", rig.Args{"job_id": jobID}) }
}

// timeHandOver stops the bench's worker during a turn, and returns how much longer than a usual step the longest one took.
// It calls onStart once the turn has its worker.
func (b *stepBench) timeHandOver(onStart func()) float64 {
	steps := len(b.edits.commands)
	prompt := b.edits.inSteps()
	done := b.startEdit(prompt)
	b.awaitRequests(prompt, 1)
	onStart()
	b.awaitRequests(prompt, steps-1)
	b.worker.Stop()
	rig.Equal(b.t, b.awaitEdit(done).Resumed, 1)
	gaps := b.gaps(prompt, steps)
	usual := slices.Sorted(slices.Values(gaps))[:steps-1]
	return slices.Max(gaps) - samples(usual).median()
}

// timeBareResumes returns how long a new bare CLI takes to resume a session in the repository, until the model has its prompt.
func (b *stepBench) timeBareResumes() samples {
	session := &resumedSession{cli: b.scripts.cli, dir: b.scripts.kept, id: uuid.NewString()}
	session.say("hello")
	b.settle(0)
	var times samples
	for range 3 {
		prompt := uuid.NewString()
		start := time.Now()
		session.say(prompt)
		times.add(b.rig.Model.Requests(prompt)[0].At.Sub(start))
	}
	return times
}
