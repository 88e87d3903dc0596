package dialog

import (
	"context"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/panics"
)

// Claim is the worker's hold on the job. *broker.Claim documents its methods.
type Claim interface {
	Ask(context.Context, job.Input) error
	TakeMessages(ctx context.Context, known int) ([]job.Message, error)
}

// message is a job.Message in a Mailbox. Only the turn's own goroutine changes one, and it holds the mailbox's lock to set isDue.
type message struct {
	job.Message
	// number is its place in the job's inbox, from 1.
	number int
	// isOld says that an earlier process has taken it, so that whatever it allowed may have been done.
	isOld bool
	// isDue says that the agent has yet to be given it as a text.
	isDue bool
	// isDecided says that the CLI has had its verdict, as the decision on one of its own calls.
	isDecided bool
	// text is what the agent is given. It is made once, since that may run a command.
	text job.Prompt
}

// isAboutOwnCall reports whether the message is the verdict on a call that the CLI would run itself.
func (msg *message) isAboutOwnCall() bool {
	return msg.Input != nil && msg.Input.Kind == job.Approval && msg.Input.Tool != job.CommandTool
}

// hasText is false for a verdict that a CLI has had, and that came with no words.
func (msg *message) hasText() bool { return !msg.isDecided || len(msg.Prompt) > 0 }

// Mailbox is the worker's copy of a job's inbox. It is safe for concurrent use.
type Mailbox struct {
	claim Claim
	// wake gets a value when the inbox may have a new message.
	wake chan struct{}
	// atClaim is the inbox as it was when the job was claimed.
	atClaim job.Inbox
	// arrived gets a value when a message has been added.
	arrived chan struct{}

	mu        sync.Mutex
	messages  []*message
	onArrival func()
}

// NewMailbox returns the mailbox of a job that has just been claimed. wake has room for one value, and may be nil.
func NewMailbox(claim Claim, atClaim job.Inbox, wake chan struct{}) *Mailbox {
	return &Mailbox{claim: claim, atClaim: atClaim, wake: wake, arrived: make(chan struct{}, 1)}
}

// HasDue reports whether a message waits to be given to the agent.
func (m *Mailbox) HasDue() bool { return len(m.due()) > 0 }

func (m *Mailbox) all() []*message {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.messages)
}

func (m *Mailbox) due() []*message {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.messages), func(msg *message) bool { return !msg.isDue })
}

func (m *Mailbox) setDue(isDue bool, messages ...*message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, msg := range messages {
		msg.isDue = isDue
	}
}

// replyTo returns the message that has closed an input, or nil.
func (m *Mailbox) replyTo(inputID string) *message {
	for _, msg := range m.all() {
		if msg.Closes(inputID) {
			return msg
		}
	}
	return nil
}

func (m *Mailbox) setOnArrival(wake func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.onArrival = wake
}

// catchUp takes the messages that the job had when it was claimed. For most jobs it does nothing.
func (m *Mailbox) catchUp(ctx context.Context) error {
	if len(m.all()) >= len(m.atClaim.Messages) {
		return nil
	}
	return m.collect(ctx)
}

// collect must not be called while the mailbox listens.
func (m *Mailbox) collect(ctx context.Context) error {
	taken, err := m.claim.TakeMessages(ctx, len(m.all()))
	if err != nil || len(taken) == 0 {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, stored := range taken {
		msg := &message{Message: stored, number: len(m.messages) + 1, isOld: len(m.messages) < m.atClaim.Taken}
		msg.isDecided = msg.isOld && msg.isAboutOwnCall()
		msg.isDue = msg.hasText()
		m.messages = append(m.messages, msg)
	}
	signal(m.arrived)
	if m.onArrival != nil {
		m.onArrival()
	}
	return nil
}

// listen takes each message as it comes, until stop is called. Once stop has returned, every message that the store
// shows as taken is in the mailbox, unless ctx has ended. A later message is too late, and its caller is told so.
func (m *Mailbox) listen(ctx context.Context, fail func(error)) (stop func()) {
	stopping := make(chan struct{})
	var listening sync.WaitGroup
	listening.Go(func() {
		for {
			select {
			case <-stopping:
				return
			case <-m.wake:
			}
			if err := panics.Catch(func() error { return m.collect(ctx) }); err != nil {
				fail(job.AsError(err, job.WorkerLost))
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopping)
		listening.Wait()
	})
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
