package process

import (
	"os"
	"slices"
	"time"
)

// identity tells a process from a later one with the same ID.
type identity struct {
	pid     int
	started uint64
}

type entry struct {
	identity
	session int
	dead    bool
}

// table is the machine's processes, by their parent's ID.
type table map[int][]entry

func (t table) below(pid int) []entry {
	all := slices.Clone(t[pid])
	for i := 0; i < len(all); i++ {
		all = append(all, t[all[i].pid]...)
	}
	return all
}

func (t table) session(pid int) int {
	for _, children := range t {
		if i := slices.IndexFunc(children, func(e entry) bool { return e.pid == pid }); i >= 0 {
			return children[i].session
		}
	}
	return 0
}

// killAll kills what choose picks until it picks nothing alive, since a process may fork as it is
// being killed. It gives up on one that will not die, such as a command run through sudo.
func killAll(choose func(table) []entry) (gone bool) {
	for deadline := time.Now().Add(3 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		alive := slices.DeleteFunc(choose(readTable()), func(e entry) bool { return e.dead })
		if len(alive) == 0 {
			return true
		}
		for _, e := range alive {
			if victim, err := os.FindProcess(e.pid); err == nil {
				_ = victim.Kill() // the next round sees whether it worked
				_ = victim.Release()
			}
		}
	}
	return false
}

// Settle notes which processes are the CLI's own. Call it when the CLI is ready, before any prompt.
func (p *Process) Settle() {
	p.own = map[identity]bool{}
	for _, e := range readTable().below(p.keeper.Process.Pid) {
		p.own[e.identity] = true
	}
}

// KillStrays kills all that has started since Settle, and leaves the CLI running.
func (p *Process) KillStrays() {
	gone := killAll(func(t table) []entry {
		return slices.DeleteFunc(t.below(p.keeper.Process.Pid), func(e entry) bool { return p.own[e.identity] })
	})
	if !gone {
		p.Kill()
	}
}

// Memory returns how many bytes the tree of each process has to itself.
func Memory(processes []*Process) map[*Process]int64 {
	if len(processes) == 0 {
		return nil
	}
	t, sizes := readTable(), map[*Process]int64{}
	for _, p := range processes {
		for _, e := range t.below(p.keeper.Process.Pid) {
			sizes[p] += privateMemory(e.pid)
		}
	}
	return sizes
}
