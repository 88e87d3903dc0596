package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const (
	// firstFile exists in every repository that makeRepository makes.
	firstFile = "p0/q0/file0.go"
	// editPrompt adds one line to that file.
	editPrompt = "[[shell echo more >> " + firstFile + "]]"
)

// makeRepository makes a repository with that many source-like files of about 4 kB, and returns its folder.
func makeRepository(t testenv.T, count int) string {
	dir := testenv.Dir(t)
	files := map[string]string{}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		var text strings.Builder
		for range 20 + random.IntN(200) {
			fmt.Fprintf(&text, "\tvalue%d := compute(%d, \"text\")\n", random.IntN(100), random.IntN(10000))
		}
		files[fmt.Sprintf("p%d/q%d/file%d.go", i%30, i%23, i)] = text.String()
	}
	testenv.Commit(t, dir, files)
	return dir
}

// timedWorkspace is a conversation in one kind of workspace, with the times of its turns.
type timedWorkspace struct {
	talk    *rig.Conversation
	noTool  samples
	oneEdit samples
	restore samples
}

// benchWorkspace measures what a large repository adds to turns, restores and clones.
// It uses the stand-in, so that only agentshim's own work on the files is timed.
func benchWorkspace(t testenv.T, o options) {
	repoDir := makeRepository(t, 10_000)
	inRepo := rig.Args{"repo": "file://" + repoDir}
	r := rig.New(t).StandIn().Split()
	r.Env["SHIM_ALLOWED_REPOS"] = "file://" + repoDir
	client := r.Gateway().Client()
	workerMetrics := newMetrics()
	worker := r.Worker("claude", workerMetrics.env())

	empty := &timedWorkspace{talk: client.Talk("claude")}
	cloned := &timedWorkspace{talk: client.Talk("claude", inRepo)}
	userFolder := &timedWorkspace{talk: rig.New(t).StandIn().Local().Stdio(repoDir, nil).Talk("claude")}
	var firstClone, cachedClone samples
	firstClone.measure(func() { cloned.talk.Say("first") })
	cachedClone.measure(func() { client.Talk("claude").Say("first", inRepo) })
	empty.talk.Say("first")
	userFolder.talk.Say("first")
	empty.talk.Say("[[shell mkdir -p p0/q0]]")

	for range 3 * o.rounds {
		for _, w := range []*timedWorkspace{empty, cloned, userFolder} {
			w.noTool.measure(func() { w.talk.Say("no tool") })
			w.oneEdit.measure(func() { w.talk.Say(editPrompt) })
		}
	}
	storedBytes := bytesStoredByEdit(cloned.talk, workerMetrics)
	for range 3 {
		worker.Stop()
		worker = r.Worker("claude")
		waitForIdleCPU()
		empty.restore.measure(func() { empty.talk.Say("moved") })
		cloned.restore.measure(func() { cloned.talk.Say("moved") })
	}

	results := newTable("a repository of 10,000 files", "time", "over an empty workspace")
	addRow := func(name string, took, baseline samples) {
		results.addRow(name, took, fmt.Sprintf("%+.1f", took.median()-baseline.median()))
	}
	addRow("no tool call", cloned.noTool, empty.noTool)
	addRow("one file changed", cloned.oneEdit, empty.oneEdit)
	// These three turns also start a CLI, as restoring the empty workspace does.
	addRow("restore on another worker", cloned.restore, empty.restore)
	addRow("first clone", firstClone, empty.restore)
	addRow("clone from the cache", cachedClone, empty.restore)
	addRow("the user's folder: no tool call", userFolder.noTool, empty.noTool)
	addRow("the user's folder: one file changed", userFolder.oneEdit, empty.oneEdit)
	results.print(t)
	fmt.Printf("One more line in one file stored %.0f bytes.\n", storedBytes)
}

// bytesStoredByEdit returns how many bytes the worker stores for a turn that adds one line to one file.
func bytesStoredByEdit(talk *rig.Conversation, workerMetrics metrics) float64 {
	total := func() float64 {
		time.Sleep(50 * time.Millisecond) // The worker counts a turn only after it has answered.
		return workerMetrics.read(`agentshim_checkpoint_bytes_total{agent="claude"}`)
	}
	before := total()
	talk.Say(editPrompt)
	return total() - before
}
