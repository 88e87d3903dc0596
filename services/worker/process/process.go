// Package process runs a CLI so that nothing it starts can outlive it.
//
// The worker does not start a CLI itself. It starts a reaper, which is this same binary, and the
// reaper starts the CLI. When the CLI exits, or the control pipe from the worker closes because the
// worker asked or died, the reaper kills every process below itself. A process group would not do,
// since the CLIs give each command a group of its own.
//
//	worker
//	├── reaper           adopts orphans, and runs the sandbox's seccomp supervisor
//	│   └── CLI          started by a launcher, which enters the sandbox first, if it is confined
//	│       └── commands
//	└── spawner          stays in one sandbox, and starts short programs there (see Spawner)
//	    └── git
//
// In the chart's pods, the reapers and the spawners are the children of other containers' first processes. See Host.
package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// The helpers start here and not in main, so that they do not wait for the binary's other packages
// to initialize. That is also why this package imports so little.
func init() { runHelper() }

// reaperName is the reaper's process title.
const reaperName = "agentshim-keeper"

// Spec says what to run. It reaches the reaper through the control pipe, since other users can read a command line.
type Spec struct {
	Path string   `json:"path"`
	Args []string `json:"args"`
	Env  []string `json:"env"`
	Dir  string   `json:"dir"`
	// Confine, if set, is applied to the CLI but not to its reaper.
	Confine *sandbox.Rules `json:"confine,omitempty"`
	// Scratch, if set, is a folder that the reaper deletes at the end.
	Scratch string `json:"scratch,omitempty"`
	// MaxLine bounds the memory for one line of output.
	MaxLine int `json:"-"`
	// Host starts the reaper. If it is nil, Local does.
	Host Host `json:"-"`
}

func (s Spec) argv() []string { return append([]string{s.Path}, s.Args...) }

// Process is a running CLI that speaks in lines. Only one goroutine at a time may call Send and Next.
type Process struct {
	tree Tree
	// control is the worker's end of the control pipe.
	control *os.File
	input   chan []byte
	output  *output
	// done is closed when the reaper's whole tree is gone. exit may be read from then on.
	done chan struct{}
	exit Exit
	// pid is the CLI's process ID, which Settle finds out.
	pid int
}

// Start starts a CLI under a reaper. If the CLI cannot be run, that shows as an exit in Next.
func Start(spec Spec) (*Process, error) {
	if spec.Confine != nil {
		spec.Confine = spec.Confine.Survey()
	}
	parent, child, err := openStreams(pipeToChild)
	if err != nil {
		return nil, err
	}
	defer child.close()
	tree, err := hostOrLocal(spec.Host).StartReaper(child.stdin, child.stdout, child.stderr, child.control)
	if err != nil {
		parent.close()
		return nil, fmt.Errorf("start the reaper: %w", err)
	}
	p := &Process{
		tree:    tree,
		control: parent.control,
		input:   make(chan []byte, queuedLines),
		output:  readOutput(parent.stdout, parent.stderr, spec.MaxLine),
		done:    make(chan struct{}),
	}
	go p.writeInput(parent.stdin)
	go p.awaitExit(parent)
	_ = json.NewEncoder(p.control).Encode(spec) // a reaper that cannot read it has exited, and says why on stderr
	return p, nil
}

// writeInput has a goroutine of its own, so that a long prompt and a full stdout cannot block each other.
func (p *Process) writeInput(stdin *os.File) {
	defer stdin.Close()
	for {
		select {
		case line := <-p.input:
			_, _ = stdin.Write(line) // if the CLI has exited, Next says so
		case <-p.done:
			return
		}
	}
}

func (p *Process) awaitExit(pipes streams) {
	p.exit = p.tree.Wait()
	// Where the tree could not be killed whole, a survivor may hold the pipes open.
	deadline := time.Now().Add(time.Second)
	_ = pipes.stdin.SetDeadline(deadline)
	_ = pipes.stdout.SetDeadline(deadline)
	_ = pipes.stderr.SetDeadline(deadline)
	close(p.done)
}

// Send queues message for the CLI as one line of JSON. It does not fail if the CLI has exited, since Next says why.
func (p *Process) Send(ctx context.Context, message any) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	select {
	case p.input <- append(line, '\n'):
		return nil
	case <-p.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ErrExited is wrapped by the error of Next once the CLI is gone and all its output has been read.
// That error also gives the exit status and the end of stderr.
var ErrExited = errors.New("the CLI exited")

// Next waits for the CLI's next line, from stdout or stderr.
func (p *Process) Next(ctx context.Context) (Line, error) {
	select {
	case line, ok := <-p.output.lines:
		if ok {
			return line, nil
		}
		p.Kill()
		return Line{}, fmt.Errorf("%w (%s): %s", ErrExited, p.exit.Text, p.output.stderrTail())
	case <-ctx.Done():
		return Line{}, context.Cause(ctx)
	}
}

// Done returns a channel that is closed when the CLI and all that it started are gone.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the channel of Done is closed.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Exit says how the CLI ended. It may be called once Next has failed with ErrExited.
func (p *Process) Exit() Exit { return p.exit }

// Settle notes which processes are the CLI's own. Call it when the CLI is ready, before any prompt.
func (p *Process) Settle() { p.pid = cmp.Or(p.pid, p.tree.Settle()) }

// PID returns the CLI's process ID, or 0 before Settle.
func (p *Process) PID() int { return p.pid }

// KillStrays kills every process that has started since Settle, and leaves the CLI running. If a stray will not die,
// it kills the CLI too. It may be called from any goroutine.
func (p *Process) KillStrays(strays Strays) {
	if !p.tree.KillStrays(strays) {
		p.Kill()
	}
}

// Memory returns how many bytes of private memory the CLI uses, with all that it has started.
func (p *Process) Memory() int64 { return p.tree.Memory() }

// Kill ends the CLI and all that it started, and returns when they are gone. Output that has not
// been read may be lost. Kill may be called more than once, and from any goroutine.
func (p *Process) Kill() {
	p.output.abandon()
	_ = p.control.Close()
	select {
	case <-p.done:
	case <-time.After(killTimeout + time.Second): // an unconfined command can stop its reaper with a signal
		p.tree.KillReaper()
		<-p.done
	}
}

// Output runs a program under a reaper to its end, and returns its stdout without empty lines.
// It fails if the exit code is not 0, or if the output reaches spec.MaxLine bytes.
func Output(ctx context.Context, spec Spec) (string, error) {
	p, err := Start(spec)
	if err != nil {
		return "", err
	}
	return p.Finish(ctx, spec.MaxLine)
}

// Finish is the rest of Output, for a program that has been started.
func (p *Process) Finish(ctx context.Context, maxBytes int) (string, error) {
	defer p.Kill()
	var stdout strings.Builder
	for stdout.Len() < maxBytes {
		line, err := p.Next(ctx)
		if errors.Is(err, ErrExited) && p.exit.Success {
			return stdout.String(), nil
		}
		if err != nil {
			return "", err
		}
		if !line.Stderr {
			stdout.Write(line.Data)
			stdout.WriteByte('\n')
		}
	}
	return "", io.ErrShortBuffer
}
