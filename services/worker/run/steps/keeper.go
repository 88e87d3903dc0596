// Package steps saves a turn while it runs, so that another process can go on with it.
//
// A step ends when the CLI sends the model a tool's result. The Keeper then stores the transcript, the files and the events,
// while the model thinks. Behind the key proxy it is also a gate: the next tool call reaches the CLI only once that step and
// the call itself are in the store, and nothing reaches the model while the worker's lease has lapsed. Without the proxy it
// follows the CLI's events, and holds nothing back.
package steps

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
)

// Move is the cause with which a turn is stopped so that another process can go on with it.
type Move struct {
	Cause job.Interruption
	// Wait is how long the turn must not go on for.
	Wait time.Duration
}

func (m *Move) Error() string { return "the turn was interrupted because " + m.Cause.Describe() }

// Claim is the worker's hold on the job.
type Claim interface {
	// SaveStep is documented by *broker.Claim.
	SaveStep(ctx context.Context, step job.Step, events []job.Event) (job.Step, error)
	// HoldsLease reports whether the lease is known to last. AwaitLease blocks until it is.
	HoldsLease() bool
	AwaitLease(context.Context) error
}

// Turn is what a Keeper saves. Only Progress is called while another of its methods may be running.
type Turn interface {
	// Locate returns a step's Start and Head as they are now.
	Locate(context.Context) (start, head string)
	// ReadTranscript visits the whole lines that the transcript has gained since the last call.
	ReadTranscript(visit func(line []byte))
	// Save stores the files, and returns the step with its Checkpoint, HasPrompt and Changes brought up to date.
	Save(ctx context.Context, step job.Step, withTranscript bool) (job.Step, error)
	// MarkUnsaved says that a tool may have been writing during the last Save.
	MarkUnsaved()
	// Progress returns the turn's events and usage so far.
	Progress() ([]job.Event, job.Usage)
}

// Config is what a Keeper is made from.
type Config struct {
	// From is the step that the turn goes on from, or zero.
	From    job.Step
	Turn    Turn
	Claim   Claim
	Clock   *Clock
	Secrets redact.Secrets
	// IsResult is as in agent.Description. If it is nil, no step has the transcript.
	IsResult func(line []byte, callID string) bool
	// Draining is closed when the turn is to move at its next step. It may be nil.
	Draining <-chan struct{}
	// IsSteered, if set, reports whether the turn is to move at its next step to be given a message.
	IsSteered func() bool
	// IsAlone says that no other worker could take the job, so that a lapsed lease is no reason to stop a CLI.
	IsAlone bool
	// Stop ends the context that Start was given.
	Stop func(cause error)
}

// Keeper saves the steps of one job in one process. It is safe for concurrent use.
type Keeper struct {
	config Config
	// working ends when the turn is stopped, and at End.
	working     context.Context
	stopWorking context.CancelFunc
	tasks       sync.WaitGroup
	// wakeSaver and wakeWatcher each have room for one signal.
	wakeSaver   chan struct{}
	wakeWatcher chan struct{}
	located     sync.Once
	// committing is held while the step is written, so that an older one never replaces a newer.
	committing sync.Mutex
	// held is how long the save that is under way has kept calls waiting.
	held atomic.Int64

	mu sync.Mutex
	// step lacks the calls, and the figures that change all the time.
	step    job.Step
	callLog callLog
	// callCount is how many tool calls this process has made.
	callCount int
	// hasRested says that the CLI has ended a reply in this process, and so has written the turn down.
	hasRested bool
	// openResponses counts the model's responses that have not ended.
	openResponses int
	// commands are the calls that the CLI's events show as running, by their IDs. Behind a gate, background has those that
	// ran on through the last save, although the model had their results.
	commands   map[string]job.Call
	background []job.Call
	// save is the latest that was asked for. It is nil until the first.
	save *save
}

// Start begins to keep a turn that runs until ctx ends. Saves that have begun by then go on until saving ends.
// The caller must call End.
func Start(ctx, saving context.Context, config Config) *Keeper {
	k := &Keeper{
		config:      config,
		wakeSaver:   make(chan struct{}, 1),
		wakeWatcher: make(chan struct{}, 1),
		step:        config.From,
		callLog:     newCallLog(config.From),
		commands:    map[string]job.Call{},
	}
	k.step.Closed = false
	k.step.Gated = false
	k.working, k.stopWorking = context.WithCancel(ctx)
	k.goSafely(func() { k.keepSaving(saving) })
	if !config.IsAlone {
		k.goSafely(k.watchLease)
	}
	return k
}

// Observe is given each of the CLI's events.
func (k *Keeper) Observe(event job.Event) {
	isAboutTool := event.Kind == job.EventToolCall || event.Kind == job.EventToolResult
	if !isAboutTool || k.working.Err() != nil { // A CLI that is being stopped makes up results for its calls.
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()

	if event.Kind == job.EventToolResult {
		delete(k.commands, event.CallID)
		if !k.step.Gated && k.callLog.answer(func(e *entry) bool { return e.id == event.CallID }) {
			k.askToSave()
			signal(k.wakeWatcher)
		}
		return
	}
	if _, isKnown := k.commands[event.CallID]; isKnown {
		return
	}
	call := newCall(event.Tool, k.config.Secrets.String(event.Text))
	k.commands[event.CallID] = call
	if !k.step.Gated {
		k.callLog.add(event.CallID, call)
		k.callCount++
		signal(k.wakeSaver)
	}
}

// HasCalls reports whether the model has called a tool in this process, which a CLI's events may not show.
func (k *Keeper) HasCalls() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.callCount > 0
}

// MoveIfIdle stops the turn with that move, unless a tool or a sub-agent is at work.
func (k *Keeper) MoveIfIdle(move *Move) {
	k.mu.Lock()
	defer k.mu.Unlock()
	isIdle := len(k.callLog.in(running)) == 0 && len(k.commands) == 0
	if isIdle {
		k.config.Stop(move)
	}
}

// watchLease stops a CLI that has no gate when the lease lapses, since it would otherwise work on beside the job's next worker.
func (k *Keeper) watchLease() {
	for {
		select {
		case <-k.working.Done():
			return
		case <-k.wakeWatcher:
		case <-time.After(tick):
		}
		if !k.isGated() && !k.config.Claim.HoldsLease() {
			k.MoveIfIdle(&Move{Cause: job.CutOff})
		}
	}
}

func (k *Keeper) isGated() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.step.Gated
}

// dueMove returns how the turn is to move at its next step, or nil.
func (k *Keeper) dueMove() *Move {
	select {
	case <-k.config.Draining:
		return &Move{Cause: job.Drained}
	default:
	}
	if k.config.IsSteered != nil && k.config.IsSteered() {
		return &Move{Cause: job.Steered}
	}
	return nil
}

// End waits for the save that is under way, if there is one. No other follows. It may be called again.
func (k *Keeper) End() {
	k.stopWorking()
	k.tasks.Wait()
}

// Close is called after End, once the turn's processes are gone. It saves all that the turn has done, and returns the step to go
// on from. If that fails, it returns the last step that could be saved, with the error.
func (k *Keeper) Close(ctx context.Context, isTranscriptSound bool) (job.Step, error) {
	k.locate(ctx)
	k.mu.Lock()
	// Until a tool has been called, a CLI may not have written its prompt down. The next process sends it again.
	withTranscript := isTranscriptSound && (k.callCount > 0 || k.hasRested)
	s := &save{mark: k.callLog.mark(false), withTranscript: withTranscript}
	k.mu.Unlock()

	err := k.store(ctx, s)
	step, _ := k.current()
	step.Closed = err == nil
	return step, err
}

// current returns the step as it is to be stored now, with the turn's events.
func (k *Keeper) current() (job.Step, []job.Event) {
	events, usage := k.config.Turn.Progress()
	k.mu.Lock()
	defer k.mu.Unlock()
	step := k.step
	step.Calls = slices.Concat(k.background, k.callLog.calls())
	step.MoreCalls = k.callLog.forgotten
	step.Usage = usage
	step.Elapsed = k.config.Clock.Elapsed()
	return step, events
}

// unlistedCommands returns the running commands that the call log does not have. It must be called with mu held.
func (k *Keeper) unlistedCommands() []job.Call {
	var calls []job.Call
	for _, id := range slices.Sorted(maps.Keys(k.commands)) {
		isListed := slices.ContainsFunc(k.callLog.in(running), func(e *entry) bool { return e.id == id })
		if !isListed && len(calls) < maxCalls {
			calls = append(calls, k.commands[id])
		}
	}
	return calls
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
