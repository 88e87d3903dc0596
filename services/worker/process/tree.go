package process

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"syscall"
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

// termGrace lets a command clear up after itself.
const termGrace = 300 * time.Millisecond

// killAll ends what choose picks until it picks nothing alive, since a process may fork as it is
// being killed. It gives up on one that will not die, such as a command run through sudo.
func killAll(choose func(table) []entry) (gone bool) {
	asked := map[identity]bool{}
	for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(2 * time.Millisecond) {
		alive := slices.DeleteFunc(choose(readTable()), func(e entry) bool { return e.dead })
		if len(alive) == 0 {
			return true
		}
		for _, e := range alive {
			if time.Since(start) > termGrace {
				send(e.pid, syscall.SIGKILL)
			} else if !asked[e.identity] {
				asked[e.identity] = true
				send(e.pid, syscall.SIGTERM)
			}
		}
	}
	return false
}

func send(pid int, signal os.Signal) {
	if receiver, err := os.FindProcess(pid); err == nil {
		_ = receiver.Signal(signal) // the next look shows whether it worked
		_ = receiver.Release()
	}
}

// Settle notes which processes are the CLI's own. Call it when the CLI is ready, before any prompt.
func (p *Process) Settle() {
	p.own = map[identity]bool{}
	for _, e := range readTable().below(p.keeper.Process.Pid) {
		p.own[e.identity], p.pid = true, cmp.Or(p.pid, e.pid)
	}
}

// PID is the CLI's process ID, once it has settled.
func (p *Process) PID() int { return p.pid }

// KillStrays kills all that has started since Settle, and leaves the CLI running. It spares the
// named helpers: programs from the CLI's own folder that the CLI starts when it first needs them.
func (p *Process) KillStrays(helpers []string) {
	gone := killAll(func(t table) []entry {
		p.adoptHelpers(t, helpers)
		return slices.DeleteFunc(t.below(p.keeper.Process.Pid), func(e entry) bool { return p.own[e.identity] })
	})
	if !gone {
		p.Kill()
	}
}

func (p *Process) adoptHelpers(t table, helpers []string) {
	for parent := range p.own {
		for _, child := range t[parent.pid] {
			if len(helpers) == 0 || p.own[child.identity] {
				continue
			}
			dir, name := filepath.Split(executable(child.pid))
			if parentDir, _ := filepath.Split(executable(parent.pid)); dir == parentDir && slices.Contains(helpers, name) {
				p.own[child.identity] = true
			}
		}
	}
}

// Memory returns how many bytes the tree of each process has to itself.
func Memory(processes []*Process) map[*Process]int64 {
	if len(processes) == 0 {
		return nil
	}
	t := readTable()
	sizes := map[*Process]int64{}
	for _, p := range processes {
		for _, e := range t.below(p.keeper.Process.Pid) {
			sizes[p] += privateMemory(e.pid)
		}
	}
	return sizes
}
