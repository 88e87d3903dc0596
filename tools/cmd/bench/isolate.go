package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchIsolate times a private copy of a checkout of Go's source, beside `git worktree add` with a `cp -a` of its packages.
// It uses the stand-in, and stops the clock when that gets the prompt. So agentshim's time includes the whole call and a
// process's start, and the script's only its two commands.
func benchIsolate(t testenv.T, o options) {
	p := makeGoProject(t)
	r := rig.New(t).StandIn().Local()
	journal := filepath.Join(testenv.Dir(t), "journal")
	r.Env = r.Env.With(rig.Env{"STANDIN_JOURNAL": journal, "SHIM_PASS_ENV": "STANDIN_*", "SHIM_PERMISSION": "full"})
	s := newScripts(r, "claude", p, "file://"+p.dir)
	time.Sleep(time.Second) // A checkout in use has an index that is newer than its files.
	s.shell(s.kept, "echo uncommitted >>"+p.file+"; git status --short")
	client := r.Stdio(s.kept, nil)
	const prompt = "[[shell echo more >>fmt/doc.go]]"
	client.Talk("claude").Say("hello") // The engine has started.

	timeCall := func(ready, end *samples, call func()) {
		start := time.Now()
		call()
		arrived := modTime(t, journal)
		ready.add(arrived.Sub(start))
		end.add(time.Since(arrived))
	}
	// besideScript alternates a contender with the script, and returns the script's times.
	besideScript := func(contender func()) (script samples) {
		worktree := func() {
			dir := filepath.Join(s.tasks, uuid.NewString())
			commands := fmt.Sprintf("git worktree add --quiet --detach %s; cp -a node_modules %s", dir, dir)
			script.measure(func() { s.shell(s.kept, commands) })
		}
		for round := range 2 * o.rounds {
			for offset := range 2 {
				waitForIdleCPU()
				syscall.Sync() // Nobody pays for writing back another's files.
				[]func(){worktree, contender}[(round+offset)%2]()
			}
		}
		return script
	}
	// Nothing is deleted until the tasks, which delete their copies. For minutes after a deletion, an ext4 without a journal
	// is slow to create files near it, and that would hit either side by chance.
	var task, turn, taskEnd, turnEnd, apply samples
	besideTurns := besideScript(func() {
		timeCall(&turn, &turnEnd, func() { client.Talk("claude").Say(prompt, rig.Args{"isolate": true}) })
	})
	besideTasks := besideScript(func() {
		var id string
		timeCall(&task, &taskEnd, func() {
			id = client.Ask("claude", prompt, rig.Args{"isolate": true})
			client.Answer(id)
		})
		apply.measure(func() { client.Decode("apply_changes", rig.Args{"job_id": id}, new(object)) })
	})

	results := newTable("isolate on "+p.name, "agentshim", "worktree script", "agentshim / script")
	results.addRow("a conversation's agent has the prompt", turn, besideTurns, ratio(turn, besideTurns))
	results.addRow("a task's agent has the prompt", task, besideTasks, ratio(task, besideTasks))
	results.addRow("from then to the task's answer", taskEnd)
	results.addRow("from then to the first turn's answer", turnEnd)
	results.addRow("apply_changes, one file", apply)
	results.print(t)
}

func modTime(t testenv.T, file string) time.Time {
	info, err := os.Stat(file)
	testenv.Must(t, err)
	return info.ModTime()
}
