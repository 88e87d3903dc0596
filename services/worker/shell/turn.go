package shell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/panics"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/shell/runner"
)

const (
	// headStart is how long a turn runs before its sandbox is built unasked. A model takes longer than this to call its first tool,
	// and a turn that ends sooner pays nothing.
	headStart = 700 * time.Millisecond
	// maxRefusalNotes bounds the refusals that a turn's hint explains.
	maxRefusalNotes = 5
)

var errNoTurn = errors.New("no command may run between turns")

// Turn is the time in which one CLI's commands may run. It has a sandbox of its own, which is built when it is first needed.
// It is safe for concurrent use.
type Turn struct {
	options Options
	cancel  context.CancelFunc
	timer   *time.Timer
	// policy and start each do their work once.
	policy func() (*policy, error)
	start  func() (*runner.Sandbox, error)
	// gone is closed after End, when the sandbox's layers are free.
	gone chan struct{}

	mu sync.Mutex
	// box is set once start has succeeded, and release frees what it has used.
	box     *runner.Sandbox
	release func()
	// isStarting says that start has been called, and ranCommand that the sandbox has been given a command.
	isStarting bool
	ranCommand bool
	ended      bool
	refusals   []sandbox.Refusal
	// taken counts the refusals that TakeRefusals has returned.
	taken int
	// advice has a sentence for each refusal, and for each of the CLI's own tools too.
	advice  []string
	failure error
}

func newTurn(options Options, last *Turn) *Turn {
	ctx, cancel := context.WithCancel(context.Background())
	t := &Turn{options: options, cancel: cancel, gone: make(chan struct{})}
	lastGone := make(chan struct{})
	if last == nil {
		close(lastGone)
	} else {
		lastGone = last.gone
	}
	t.policy = sync.OnceValues(func() (p *policy, err error) {
		err = panics.Catch(func() (err error) { // No job's goroutine runs this.
			p, err = newPolicy(ctx, options)
			return err
		})
		return p, err
	})
	t.start = sync.OnceValues(func() (*runner.Sandbox, error) {
		p, err := t.policy()
		if err != nil {
			return nil, err
		}
		<-lastGone // It has the layer over /tmp.
		box, release, err := p.startSandbox(ctx, t.addRefusal)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.box = box
		t.release = release
		return box, err
	})
	t.timer = time.AfterFunc(headStart, func() { _, _ = t.sandbox(false) }) // The first command gets the error.
	go func() {
		<-ctx.Done()
		<-lastGone
		t.clearUp()
	}()
	return t
}

// sandbox returns the turn's sandbox, unless the turn has ended.
func (t *Turn) sandbox(forCommand bool) (*runner.Sandbox, error) {
	t.mu.Lock()
	if t.ended {
		t.mu.Unlock()
		return nil, errNoTurn
	}
	t.isStarting = true
	t.mu.Unlock()

	box, err := t.start()

	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.ended:
		return nil, errNoTurn
	case forCommand && err != nil:
		t.failure = fmt.Errorf("the sandbox could not be built: %w", err)
		return nil, t.failure
	}
	t.ranCommand = t.ranCommand || forCommand
	return box, err
}

func (t *Turn) serve(client *os.File) error {
	box, err := t.sandbox(true)
	if err != nil {
		return err
	}
	if box.Serve(client) != nil {
		return errors.New("this turn's sandbox has been killed, so no more commands can run in it")
	}
	return nil
}

func (t *Turn) addRefusal(refusal sandbox.Refusal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refusals = append(t.refusals, refusal)
	t.advise(refusal)
}

// advise must be called with mu held.
func (t *Turn) advise(refusal sandbox.Refusal) string {
	advice := refusal.Advice(t.options.Permission, t.options.home())
	if len(t.advice) < maxRefusalNotes && !slices.Contains(t.advice, advice) {
		t.advice = append(t.advice, advice)
	}
	return advice
}

// check takes a real path that one of the CLI's own tools is to read or write.
func (t *Turn) check(action sandbox.Action, path string) error {
	p, err := t.policy()
	if err != nil {
		return err
	}
	if action == sandbox.Read && p.mayRead(path) || action == sandbox.Write && p.mayWrite(path) {
		return nil
	}
	refusal := sandbox.Refusal{Action: action, Subject: path, IsFinal: p.isSecret(path) || slices.Contains(p.view.Forbid, path)}
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.New(t.advise(refusal))
}

// TakeRefusals returns what the sandbox has refused since the last call.
func (t *Turn) TakeRefusals() []sandbox.Refusal {
	t.mu.Lock()
	defer t.mu.Unlock()
	fresh := slices.Clone(t.refusals[t.taken:])
	t.taken = len(t.refusals)
	return fresh
}

func (t *Turn) running() *runner.Sandbox {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return nil
	}
	return t.box
}

func (t *Turn) memory() int64 {
	if box := t.running(); box != nil {
		return box.Memory()
	}
	return 0
}

func (t *Turn) kill() {
	if box := t.running(); box != nil {
		box.Kill()
	}
}

// End returns when no command of the turn's is running. The notes are sentences for the caller. The error says that a command
// could not run because there was no sandbox. A second call does nothing.
func (t *Turn) End(ctx context.Context) (notes []string, err error) {
	t.timer.Stop()
	t.mu.Lock()
	hadEnded := t.ended
	t.ended = true
	t.mu.Unlock()
	if hadEnded {
		return nil, nil
	}
	defer t.cancel()

	// From here on, only refusals can still change.
	if t.failure != nil {
		return nil, job.Errorf(job.AgentUnavailable, "commands could not run, because %v", t.failure)
	}
	if t.ranCommand {
		t.box.End()
		p, _ := t.policy() // The sandbox was built from it.
		notes = p.checkWorkspace(ctx)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return append(notes, t.advice...), nil
}

// clearUp follows End, which does not wait for it.
func (t *Turn) clearUp() {
	defer close(t.gone)
	if !t.isStarting {
		return
	}
	if box, err := t.start(); err == nil {
		box.End()
		<-box.Gone()
		t.release()
	}
}

// Wait follows End, and returns when the sandbox is gone too.
func (t *Turn) Wait() { <-t.gone }
