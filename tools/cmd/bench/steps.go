package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// benchSteps measures what checkpoints cost a long turn in Go's source, and how long a hand-over pauses it.
func benchSteps(t testenv.T, o options) {
	p := makeGoProject(t)
	edits := chooseEdits(t, p, o.steps)
	spans := newTable(fmt.Sprint(o.steps, " steps, from the first request to the last"),
		"this build", "the last release", "over the release", "added to a step", "bare CLI")
	stored := newTable("KiB", "the changed files", "stored by the steps", "stored by one step with all the edits")
	pauses := newTable("the pause of a hand-over", "to a prepared worker", "bare CLI resumes", "over that start", "to an empty worker")
	for _, agent := range o.agents {
		var released, current unpreparedTurns
		rig.Main(func(t testenv.T) { released = timeUnprepared(t, agent, p, edits, (*rig.Rig).Released) })
		rig.Main(func(t testenv.T) { current = timeUnprepared(t, agent, p, edits, preparesNothing) })
		rig.Main(func(t testenv.T) {
			b := newStepBench(t, o, agent, p, edits)
			var preparing samples
			bySteps := b.storedBy(func() { preparing = b.timeSteps(b.edit) })
			bare := b.timeSteps(b.scripts.worktree)
			compare := func(turn string, ours, theirs samples) {
				spans.addRow(agent+", "+turn, rounded(ours.sum(), 0), rounded(theirs.sum(), 0),
					excess(ours, theirs), difference(ours, theirs), rounded(bare.sum(), 0))
			}
			compare("a worker's first turn", current.first, released.first)
			compare("its second", current.second, released.second)
			compare("with prepared workspaces", preparing, released.second)

			byOneStep := b.storedBy(func() { b.edit(edits.inOneStep()) })
			stored.addRow(agent, edits.bytes>>10, bySteps>>10, byOneStep>>10)

			toEmpty, toPrepared := b.timeHandOvers()
			start := b.timeBareResumes()
			pauses.addRow(agent, toPrepared, start, fmt.Sprintf("%+.0f", toPrepared.median()-start.median()), rounded(toEmpty, 0))
		})
	}
	spans.print(t)
	stored.print(t)
	pauses.print(t)
}

// excess formats by how much a's sum is larger than b's.
func excess(a, b samples) string { return fmt.Sprintf("%+.1f%%", 100*(a.sum()/b.sum()-1)) }

// edits are commands that each append a line to another file.
type edits struct {
	commands []string
	// bytes is the size of those files.
	bytes int
}

// chooseEdits takes that many source files from all over a project.
func chooseEdits(t testenv.T, p project, count int) edits {
	var sources []string
	for path := range strings.FieldsSeq(testenv.Git(t, p.dir, "ls-tree", "-r", "--name-only", "main")) {
		if strings.HasSuffix(path, ".go") && !strings.Contains(path, "testdata") {
			sources = append(sources, path)
		}
	}
	var chosen edits
	for i := range count {
		path := sources[i*len(sources)/count]
		chosen.commands = append(chosen.commands, "echo // more >> "+path)
		chosen.bytes += len(testenv.Git(t, p.dir, "show", "main:"+path))
	}
	return chosen
}

// inSteps returns a new prompt with a step for each edit, before which the model takes a second.
func (e edits) inSteps() string {
	var prompt strings.Builder
	for _, command := range e.commands {
		prompt.WriteString("[[wait 1s]] [[shell " + command + "]] ")
	}
	return prompt.String() + "[[say " + taskDone + "]] " + uuid.NewString()
}

func (e edits) inOneStep() string {
	return edits{commands: []string{strings.Join(e.commands, "; ")}}.inSteps()
}

// stepBench is one agent on one project, with a worker that has run a task there.
type stepBench struct {
	*taskBench
	edits  edits
	worker *rig.Service
}

func newStepBench(t testenv.T, o options, agent string, p project, e edits) *stepBench {
	b := &stepBench{taskBench: newTaskBench(t, o, agent, p, "file://"+p.dir), edits: e}
	b.rig.Env["SHIM_MAX_TURNS"] = "1" // One job then keeps all others off a worker.
	b.worker = b.rig.OrdinaryWorker(agent, b.metrics.env())
	b.task(b.newPrompt())
	return b
}

// unpreparedTurns are the steps of a new worker's turns. During the first, this build also stores the repository's files.
type unpreparedTurns struct{ first, second samples }

// preparesNothing keeps a worker from making checkouts for later jobs beside the turn, which the last release never does.
func preparesNothing(*rig.Rig) rig.Env { return rig.Env{"SHIM_PREPARED": "0"} }

// timeUnprepared is timeSteps for a new worker with those settings.
func timeUnprepared(t testenv.T, agent string, p project, e edits, settings func(*rig.Rig) rig.Env) unpreparedTurns {
	r := realCLIRig(t, agent).Split()
	r.Model.Forget = false
	url := "file://" + p.dir
	r.Env = r.Env.With(settings(r), rig.Env{"SHIM_ALLOWED_REPOS": url})
	b := &stepBench{taskBench: &taskBench{t: t, agent: agent, url: url, rig: r, gateway: r.Gateway()}, edits: e}
	r.OrdinaryWorker(agent)
	return unpreparedTurns{first: b.timeSteps(b.edit), second: b.timeSteps(b.edit)}
}

// timeSteps runs the edits as a turn on a quiet machine, and returns the time of each step.
func (b *stepBench) timeSteps(run func(prompt string)) samples {
	b.settle(0)
	prompt := b.edits.inSteps()
	run(prompt)
	return b.gaps(prompt, len(b.edits.commands))
}

// gaps returns the times between the model's first requests for a turn's steps. A hand-over may repeat one request.
func (b *stepBench) gaps(prompt string, steps int) samples {
	isSameStep := func(first, second *scripted.Request) bool { return len(first.Results) == len(second.Results) }
	requests := slices.CompactFunc(b.rig.Model.Requests(prompt), isSameStep)
	if len(requests) != steps+1 {
		b.t.Fatalf("%s asked for %d steps in a turn of %d tool calls", b.agent, len(requests), steps)
	}
	var gaps samples
	for i := range steps {
		gaps.add(requests[i+1].At.Sub(requests[i].At))
	}
	return gaps
}

// edit runs a prompt in a new conversation on the repository.
func (b *stepBench) edit(prompt string) { b.awaitEdit(b.startEdit(prompt)) }

func (b *stepBench) startEdit(prompt string) <-chan rig.Turn {
	return b.gateway.Client().Talk(b.agent, rig.Args{"repo": b.url}).Go(prompt)
}

func (b *stepBench) awaitEdit(done <-chan rig.Turn) rig.Turn {
	turn := <-done
	turn.Want(b.t, "completed", "")
	rig.Equal(b.t, len(turn.ChangedFiles), len(b.edits.commands))
	return turn
}

// awaitRequests waits until the model has that many requests for a prompt.
func (b *stepBench) awaitRequests(prompt string, count int) {
	testenv.Eventually(b.t, time.Minute, "the model is asked", func() bool { return len(b.rig.Model.Requests(prompt)) >= count })
}
