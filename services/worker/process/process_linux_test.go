package process

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

func start(t *testing.T, spec Spec) *Process {
	t.Helper()
	p, err := Start(spec)
	must(t, err)
	t.Cleanup(p.Kill)
	return p
}

func next(t *testing.T, p *Process) string {
	t.Helper()
	line, err := p.Next(t.Context())
	must(t, err)
	return string(line.Data)
}

func TestKillEndsATreeThatIgnoresSignalsAndDeletesItsScratchFolder(t *testing.T) {
	t.Parallel()
	spec := badChild(t)
	spec.Scratch = t.TempDir()
	p := start(t, spec)
	pids := parsePIDs(t, next(t, p))
	p.Kill()
	wantGone(t, pids)
	if _, err := os.Stat(spec.Scratch); !errors.Is(err, fs.ErrNotExist) || !p.Exited() {
		t.Errorf("after Kill, the scratch folder gives %v and Exited() = %v", err, p.Exited())
	}
}

func TestTheWorkerEndsTheTreeOfAKilledReaperAndNoOther(t *testing.T) {
	t.Parallel()
	bystander := start(t, shell("exec cat"))
	p := start(t, badChild(t))
	pids := parsePIDs(t, next(t, p))
	must(t, p.tree.(*localTree).reaper.Process.Kill())
	<-p.Done()
	wantGone(t, pids)
	must(t, bystander.Send(t.Context(), 1))
	if got := next(t, bystander); got != "1" {
		t.Errorf("the other CLI printed %q, want 1", got)
	}
}

func TestAReaperOutlastsASignalToEveryProcess(t *testing.T) {
	t.Parallel()
	p := start(t, shell("echo ready; read line; exit 7"))
	next(t, p)
	must(t, p.tree.(*localTree).reaper.Process.Signal(syscall.SIGTERM))
	must(t, p.Send(t.Context(), "go on"))
	if _, err := p.Next(t.Context()); err == nil || !strings.Contains(err.Error(), "exit status 7") {
		t.Errorf("Next() = %v, want the CLI's own exit status", err)
	}
}

func TestAnExitEndsTheCommandsThatHoldStdoutOpen(t *testing.T) {
	t.Parallel()
	stdout, err := Output(t.Context(), shell("sleep 60 & echo $!; echo noise >&2"))
	must(t, err)
	wantGone(t, parsePIDs(t, stdout))
}

func TestAFailureSaysWhy(t *testing.T) {
	t.Parallel()
	missing := Spec{Path: "/not-installed", MaxLine: 100}
	confined := missing
	confined.Confine = &sandbox.Rules{}
	const notRun = "the CLI exited (exit status 127): cannot run /not-installed: no such file or directory"
	tests := []struct {
		name string
		spec Spec
		want string
	}{
		{"exit code", shell("echo broken >&2; exit 3"), "the CLI exited (exit status 3): broken"},
		{"signal", shell("kill -9 $$"), "the CLI exited (exit status 137): "},
		{"missing program", missing, notRun},
		{"missing confined program", confined, notRun},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			if _, err := Output(t.Context(), test.spec); !errors.Is(err, ErrExited) || err.Error() != test.want {
				t.Errorf("Output() failed with %v, want %q", err, test.want)
			}
		})
	}
}

func TestEndlessOutputIsBounded(t *testing.T) {
	t.Parallel()
	spec := shell("while echo again; do :; done")
	spec.MaxLine = 100
	if _, err := Output(t.Context(), spec); !errors.Is(err, io.ErrShortBuffer) {
		t.Errorf("Output() failed with %v, want %v", err, io.ErrShortBuffer)
	}
}

func TestAMessageLargerThanThePipesDoesNotDeadlock(t *testing.T) {
	t.Parallel()
	spec := shell("exec cat")
	spec.MaxLine = 1000
	p := start(t, spec)
	must(t, p.Send(t.Context(), []string{strings.Repeat("x", 300_000), "end"}))
	line, err := p.Next(t.Context())
	if err != nil || !line.Cut || !strings.HasSuffix(string(line.Data), `x","end"]`) {
		t.Errorf("Next() = %q (cut: %v), %v; want the shortened message", line.Data, line.Cut, err)
	}
}

func TestKillStraysSparesTheCLIAndWhatItHadAtItsStart(t *testing.T) {
	t.Parallel()
	// The subshell exits at once, so the stray has no parent but the reaper.
	p := start(t, shell("sleep 60 & echo $$ $!; read line; (sleep 60 & echo $!); exec cat"))
	own := parsePIDs(t, next(t, p))
	p.Settle()
	if p.PID() != own[0] {
		t.Errorf("PID() = %d, want %d", p.PID(), own[0])
	}
	must(t, p.Send(t.Context(), "run a command"))
	stray := parsePIDs(t, next(t, p))[0]
	p.KillStrays(Strays{})
	alive := map[int]bool{}
	for _, e := range p.tree.(*localTree).members(readTable()) {
		alive[e.pid] = !e.dead
	}
	if !alive[own[0]] || !alive[own[1]] || alive[stray] {
		t.Errorf("alive are %v, want %v and not %d", alive, own, stray)
	}
}
