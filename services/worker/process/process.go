// Package process runs a CLI so that nothing it starts can outlive it.
//
// The worker starts a keeper, which is this same binary, and the keeper starts the CLI. When the
// CLI exits, or the pipe from the worker closes because the worker asked or died, the keeper kills
// every process below itself. A process group would not do: the CLIs give each command its own.
package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// Here and not in main, so that a keeper does not wait for the rest of the binary's packages to set
// themselves up. That is why this package imports so little.
func init() { runHelper() }

// Spec says what to run. It reaches the keeper through a pipe, since others can read a command line.
type Spec struct {
	Path string   `json:"path"`
	Args []string `json:"args"`
	Env  []string `json:"env"`
	Dir  string   `json:"dir"`
	// Confine, if set, is applied to the CLI but not to its keeper.
	Confine *sandbox.Rules `json:"confine,omitempty"`
	// Scratch, if set, is a folder that the keeper deletes at the end.
	Scratch string `json:"scratch,omitempty"`
	// MaxLine bounds the memory for one line of output.
	MaxLine int `json:"-"`
}

// Process is a running CLI that speaks in lines. One goroutine at a time may Send and Next.
type Process struct {
	keeper *exec.Cmd
	leash  *os.File
	input  chan []byte
	output chan Line
	// abandoned closes when nobody will read more output, done when the whole tree is gone.
	abandoned, done chan struct{}
	abandon         func()
	// own is the CLI's own processes, as opposed to its commands'.
	own map[identity]bool
	pid int

	mu         sync.Mutex
	stderrTail string
	stderrDone chan struct{}
}

// Start starts the keeper. If the CLI cannot be run, that shows as an exit.
func Start(spec Spec) (*Process, error) {
	if spec.Confine != nil {
		spec.Confine = spec.Confine.Survey()
	}
	var ours, theirs [4]*os.File // stdin, stdout, stderr and the leash
	defer closeAll(theirs[:])
	for i := range ours {
		read, write, err := os.Pipe()
		if err != nil {
			closeAll(ours[:])
			return nil, err
		}
		ours[i] = write
		theirs[i] = read
		if i == 1 || i == 2 {
			ours[i] = read
			theirs[i] = write
		}
	}
	keeper, err := startKeeper(theirs[0], theirs[1], theirs[2], theirs[3])
	if err != nil {
		closeAll(ours[:])
		return nil, fmt.Errorf("start the keeper: %w", err)
	}
	p := &Process{
		keeper: keeper, leash: ours[3], input: make(chan []byte, 16), output: make(chan Line, 16),
		abandoned: make(chan struct{}), done: make(chan struct{}), stderrDone: make(chan struct{}),
	}
	p.abandon = sync.OnceFunc(func() { close(p.abandoned) })
	go p.write(ours[0])
	go p.read(ours[1], ours[2], spec.MaxLine)
	go func() {
		waitForKeeper(keeper)
		// Where the tree could not be killed whole, a survivor may hold the pipes open.
		for _, pipe := range ours[:3] {
			_ = pipe.SetDeadline(time.Now().Add(time.Second))
		}
		close(p.done)
	}()
	_ = json.NewEncoder(p.leash).Encode(spec) // a keeper that cannot read it has exited, and says why
	return p, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// write is a goroutine of its own, so that a long prompt and a full stdout cannot block each other.
func (p *Process) write(stdin *os.File) {
	defer stdin.Close()
	for {
		select {
		case line := <-p.input:
			_, _ = stdin.Write(line) // a CLI that has stopped reading shows in Next
		case <-p.done:
			return
		}
	}
}

func (p *Process) read(stdout, stderr *os.File, maxLine int) {
	defer close(p.output)
	go func() {
		defer close(p.stderrDone)
		defer stderr.Close()
		readLines(stderr, 4096, func(line Line) {
			p.keepStderr(line.Data)
			line.Stderr = true
			if len(p.output) < cap(p.output)/2 { // chatter must never hold up the CLI
				p.deliver(line)
			}
		})
	}()
	readLines(stdout, maxLine, p.deliver)
	_ = stdout.Close()
	<-p.stderrDone
}

func (p *Process) deliver(line Line) {
	select {
	case p.output <- line:
	case <-p.abandoned:
	}
}

func (p *Process) keepStderr(line []byte) {
	const tailBytes = 2000
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stderrTail += string(line) + "\n"
	p.stderrTail = p.stderrTail[max(0, len(p.stderrTail)-tailBytes):]
}

// Send writes message to the CLI as one line of JSON.
func (p *Process) Send(ctx context.Context, message any) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	select {
	case p.input <- append(line, '\n'):
	case <-p.done: // Next will say why
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

// ErrExited is in the error of Next once the CLI is gone and its output has been read.
var ErrExited = errors.New("the CLI exited")

// Next waits for the CLI's next line.
func (p *Process) Next(ctx context.Context) (Line, error) {
	select {
	case line, ok := <-p.output:
		if !ok {
			return Line{}, p.exitError()
		}
		return line, nil
	case <-ctx.Done():
		return Line{}, context.Cause(ctx)
	}
}

func (p *Process) exitError() error {
	p.Kill()
	p.mu.Lock()
	defer p.mu.Unlock()
	tail := strings.TrimSpace(strings.ToValidUTF8(p.stderrTail, ""))
	return fmt.Errorf("%w (%v): %s", ErrExited, p.keeper.ProcessState, tail)
}

// Output runs a program to its end, and returns what it printed. It fails unless that exits with 0.
func Output(ctx context.Context, spec Spec) (string, error) {
	p, err := Start(spec)
	if err != nil {
		return "", err
	}
	defer p.Kill()
	var out strings.Builder
	for out.Len() < spec.MaxLine {
		line, err := p.Next(ctx)
		if errors.Is(err, ErrExited) && p.keeper.ProcessState.Success() {
			return out.String(), nil
		}
		if err != nil {
			return "", err
		}
		if !line.Stderr {
			out.Write(append(line.Data, '\n'))
		}
	}
	return "", io.ErrShortBuffer
}

// Done returns a channel that closes when the CLI and all that it started are gone.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the CLI is gone.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Kill ends the CLI and all that it started, and returns when they are gone. It may be repeated.
func (p *Process) Kill() {
	p.abandon()
	_ = p.leash.Close()
	select {
	case <-p.done:
	case <-time.After(4 * time.Second): // an unconfined command can stop its keeper
		_ = p.keeper.Process.Kill()
		<-p.done
	}
}
