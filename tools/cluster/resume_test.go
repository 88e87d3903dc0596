//go:build cluster

package cluster_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/agentshim/agentshim/tools/rig"
)

const (
	turnSteps = 6
	// deletionStep is the last step that runs in the pod that is deleted.
	deletionStep = 3
)

// effects is a server that each step of a turn calls. What it has seen cannot be rolled back with the workspace.
type effects struct {
	url string

	mu    sync.Mutex
	steps []string
	pods  []string
}

// newEffects starts the server. It calls onStep before it lets a step's command end.
func newEffects(t *testing.T, onStep func(step string)) *effects {
	e := &effects{}
	e.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		step := r.FormValue("step")
		e.mu.Lock()
		e.steps = append(e.steps, step)
		e.pods = append(e.pods, r.FormValue("pod"))
		e.mu.Unlock()
		onStep(step)
		_, _ = io.WriteString(w, resultOf(step)) // The command fails if this does.
	})
	return e
}

// resultOf is a text that reaches the model with a step's result, and no earlier.
func resultOf(step any) string { return fmt.Sprintf("result-of-%v", step) }

// prompt asks for a turn whose every step writes to a file and calls the server.
func (e *effects) prompt() string {
	var prompt strings.Builder
	for step := 1; step <= turnSteps; step++ {
		fmt.Fprintf(&prompt, `[[shell echo %d >>steps.txt; curl --silent "%s/?step=%d&pod=$(uname -n)"]] `, step, e.url, step)
	}
	return prompt.String()
}

func (e *effects) firstPod() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.pods[0]
}

// wantMovedOnce waits for the turn, and checks that each step had its effects once, the later ones in another pod.
func (e *effects) wantMovedOnce(t *testing.T, talk *rig.Conversation, jobID string) {
	t.Helper()
	rig.Contains(t, talk.Client.Answer(jobID), resultOf(1), resultOf(deletionStep), resultOf(turnSteps))
	rig.Equal(t, talk.Client.Status(jobID).Resumed, 1)
	rig.Equal(t, shell(talk, "cat steps.txt"), "ok\n1\n2\n3\n4\n5\n6")

	e.mu.Lock()
	defer e.mu.Unlock()
	rig.Equal(t, e.steps, []string{"1", "2", "3", "4", "5", "6"})
	for i, pod := range e.pods {
		if wasEarly := i < deletionStep; wasEarly != (pod == e.pods[0]) {
			t.Errorf("the steps ran in %v, want the first %d in one pod and the rest elsewhere", e.pods, deletionStep)
		}
	}
}

// installForDeletion leaves a turn no worker to go to but the one that replaces its own.
// The lease is long, since a guest on a busy machine would lose it by itself, and the turn would then move twice.
func installForDeletion(r release) *rig.Client {
	return r.install(oneWorker, "gateway.replicas=1", "settings.SHIM_LEASE_S=60")
}

// The pod is deleted while a command runs. The command may end, and the turn then moves.
func aTurnOutlivesItsPod(t *testing.T, r release) {
	talk := installForDeletion(r).Talk("claude", rig.Args{"repo": r.repo})
	command, release := newHold(t)
	effects := newEffects(t, func(step string) {
		if step == fmt.Sprint(deletionStep) {
			command.wait()
		}
	})
	jobID := talk.Send(effects.prompt(), rig.Args{"wait_s": 0}).JobID
	command.waitForArrival(t, talk, jobID)

	pod := effects.firstPod()
	r.kubectl("delete", "pod", pod, "--wait=false")
	r.eventually("the worker drains", func() bool { return strings.Contains(r.kubectl("logs", pod, "--container=worker"), "signal again") })
	release()

	effects.wantMovedOnce(t, talk, jobID)
	r.kubectl("wait", "--for=delete", "pod/"+pod, "--timeout", patience.String()) // which is far less than drainSeconds
}

// The pod is killed while the model thinks, and its disk goes with it.
func aTurnOutlivesAForcedDeletion(t *testing.T, r release) {
	talk := installForDeletion(r).Talk("claude", rig.Args{"repo": r.repo})
	model, release := newHold(t)
	r.holds.Store(resultOf(deletionStep), model)
	t.Cleanup(func() { r.holds.Delete(resultOf(deletionStep)) })
	effects := newEffects(t, func(string) {})
	jobID := talk.Send(effects.prompt(), rig.Args{"wait_s": 0}).JobID
	model.waitForArrival(t, talk, jobID)

	// Until its step is saved, a command counts as cut off, and the scripted model would run it again.
	file := rig.Args{"agent": "claude", "context_id": talk.Args["context_id"], "path": "steps.txt"}
	r.eventually("the step is saved", func() bool { return strings.Contains(talk.Client.Call("read_file", file).Text, `1\n2\n3\n`) })
	r.kubectl("delete", "pod", effects.firstPod(), "--force", "--grace-period=0")
	r.eventually("another worker has the turn", func() bool { return talk.Client.Status(jobID).Resumed > 0 })
	release()

	effects.wantMovedOnce(t, talk, jobID)
}
