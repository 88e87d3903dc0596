package process

import (
	"path/filepath"
	"slices"
)

// Settle notes which processes are the CLI's own. Call it when the CLI is ready, before any prompt.
func (p *Process) Settle() {
	tree := p.tree(readTable())
	p.own = map[identity]bool{}
	for _, e := range tree {
		p.own[e.identity] = true
	}
	if p.pid == 0 && len(tree) > 0 {
		p.pid = tree[0].pid
	}
}

// PID returns the CLI's process ID, or 0 before Settle.
func (p *Process) PID() int { return p.pid }

// KillStrays kills every process that has started since Settle, and leaves the CLI running. It spares
// the named helpers, which are programs from the CLI's own folder that the CLI starts when it first
// needs them. If a stray will not die, KillStrays kills the CLI too.
func (p *Process) KillStrays(helpers []string) {
	gone := killAll(func(t table) []entry {
		p.adoptHelpers(t, helpers)
		return slices.DeleteFunc(p.tree(t), func(e entry) bool { return p.own[e.identity] })
	})
	if !gone {
		p.Kill()
	}
}

// adoptHelpers counts the running helpers among the CLI's own processes.
func (p *Process) adoptHelpers(t table, helpers []string) {
	if len(helpers) == 0 {
		return
	}
	for parent := range p.own {
		for _, child := range t[parent.pid] {
			if p.own[child.identity] {
				continue
			}
			dir, name := filepath.Split(executable(child.pid))
			parentDir, _ := filepath.Split(executable(parent.pid))
			if dir == parentDir && slices.Contains(helpers, name) {
				p.own[child.identity] = true
			}
		}
	}
}

// tree returns the CLI and all that it has started.
func (p *Process) tree(t table) []entry { return t.descendants(p.reaper.Process.Pid) }

// Memory returns how many bytes of private memory each CLI uses, with all that it has started.
func Memory(processes []*Process) map[*Process]int64 {
	if len(processes) == 0 {
		return nil
	}
	t := readTable()
	sizes := map[*Process]int64{}
	for _, p := range processes {
		for _, e := range p.tree(t) {
			sizes[p] += privateMemory(e.pid)
		}
	}
	return sizes
}
