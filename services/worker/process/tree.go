package process

import (
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
)

// localTree is the Tree of a reaper that is this process's child.
type localTree struct {
	reaper *exec.Cmd

	mu sync.Mutex
	// own are the CLI's own processes, as opposed to its commands'.
	own map[identity]bool
}

func (l *localTree) Wait() Exit {
	waitForReaper(l.reaper)
	return exitOf(l.reaper)
}

func (l *localTree) KillReaper() { _ = l.reaper.Process.Kill() }

func (l *localTree) Settle() int {
	members := l.members(readTable())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.own = map[identity]bool{}
	for _, e := range members {
		l.own[e.identity] = true
	}
	if len(members) == 0 {
		return 0
	}
	return members[0].pid
}

func (l *localTree) KillStrays(strays Strays) bool {
	grace := termGrace
	if strays.AtOnce {
		grace = 0
	}
	return killAllAfter(grace, func(t table) []entry {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.adoptHelpers(t, strays.Helpers)
		return slices.DeleteFunc(l.members(t), func(e entry) bool { return l.own[e.identity] })
	})
}

// adoptHelpers counts the running helpers among the CLI's own processes. It must be called with mu held.
func (l *localTree) adoptHelpers(t table, helpers []string) {
	if len(helpers) == 0 {
		return
	}
	for parent := range l.own {
		for _, child := range t[parent.pid] {
			if l.own[child.identity] {
				continue
			}
			dir, name := filepath.Split(executable(child.pid))
			parentDir, _ := filepath.Split(executable(parent.pid))
			if dir == parentDir && slices.Contains(helpers, name) {
				l.own[child.identity] = true
			}
		}
	}
}

// members returns the CLI and all that it has started.
func (l *localTree) members(t table) []entry { return t.descendants(l.reaper.Process.Pid) }

func (l *localTree) Memory() int64 { return l.memoryIn(readTable()) }

func (l *localTree) memoryIn(t table) int64 { return t.memoryBelow(l.reaper.Process.Pid) }

// Memory is Process.Memory for many processes, and reads the process table only once.
func Memory(processes []*Process) map[*Process]int64 {
	readOnce := sync.OnceValue(readTable)
	sizes := map[*Process]int64{}
	for _, p := range processes {
		if local, ok := p.tree.(*localTree); ok {
			sizes[p] = local.memoryIn(readOnce())
		} else {
			sizes[p] = p.tree.Memory()
		}
	}
	return sizes
}
