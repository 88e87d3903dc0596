package main

import (
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchPod times a worker that has a sandbox container: its turns beside those under Landlock, and its tasks beside the scripts.
func benchPod(t testenv.T, o options) {
	results := newTable("beside Landlock, a sandbox container adds", "to a start", "to a follow-up")
	for _, agent := range o.agents {
		rig.Main(func(t testenv.T) {
			start, followUp := podCost(t, o, agent)
			results.addRow(agent, start, followUp)
		})
	}
	results.print(t)

	p := projectMakers["go"](t)
	b := newTaskBench(t, o, "claude", p, "file://"+p.dir)
	b.rig.Pod(b.agent)
	b.timeTasks()
	b.timeMovedHead()
	b.timeUnprepared()
	b.results.print(t)
}

// podCost returns the formatted time that a sandbox container adds to a first turn and to a follow-up.
func podCost(t testenv.T, o options, agent string) (start, followUp string) {
	dense := realCLIRig(t, agent).Split()
	dense.OrdinaryWorker(agent)
	pod := realCLIRig(t, agent).Split()
	pod.Pod(agent)
	landlock := &contender{name: "Landlock", begin: newShimClient(t, agent, dense.Gateway()).sendMessages}
	container := &contender{name: "container", begin: newShimClient(t, agent, pod.Gateway()).sendMessages}
	for range o.rounds {
		runRound(t, []*contender{landlock, container}, o.followUps)
	}
	return difference(container.firstTurns, landlock.firstTurns), difference(container.followUps, landlock.followUps)
}

// timeUnprepared times tasks on a pod that has had no time to prepare, since each leaves a conversation that may follow up.
func (b *taskBench) timeUnprepared() {
	for range 2 { // These use up what has been prepared.
		b.keptTask(b.newPrompt())
	}
	times := b.alternate(b.rounds, 0, b.timeToModel, b.keptTask, b.scripts.clone, b.scripts.fetchAndWorktree)
	b.addComparison("a task with no prepared workspace", times)
}
