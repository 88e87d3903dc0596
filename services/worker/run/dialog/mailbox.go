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

// letter is a message in a Mailbox. Only the turn's own goroutine changes one, and it holds the mailbox's lock to set isDue.
type letter struct {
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

// isAboutOwnCall reports whether the letter is the verdict on a call that the CLI would run itself.
func (l *letter) isAboutOwnCall() bool {
	return l.Input != nil && l.Input.Kind == job.Approval && l.Input.Tool != job.CommandTool
}

// hasText is false for a verdict that a CLI has had, and that came with no words.
func (l *letter) hasText() bool { return !l.isDecided || len(l.Prompt) > 0 }

// Mailbox is the worker's copy of a job's inbox. It is safe for concurrent use.
type Mailbox struct {
	claim Claim
	// news gets a value when the inbox may have a new message.
	news chan struct{}
	// atClaim is the inbox as it was when the job was claimed.
	atClaim job.Inbox
	// arrived gets a value when a letter has been added.
	arrived chan struct{}

	mu        sync.Mutex
	letters   []*letter
	onArrival func()
}

// NewMailbox returns the mailbox of a job that has just been claimed. News has room for one value, and may be nil.
func NewMailbox(claim Claim, atClaim job.Inbox, news chan struct{}) *Mailbox {
	return &Mailbox{claim: claim, atClaim: atClaim, news: news, arrived: make(chan struct{}, 1)}
}

// HasDue reports whether a message waits to be given to the agent.
func (m *Mailbox) HasDue() bool { return len(m.due()) > 0 }

func (m *Mailbox) all() []*letter {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.letters)
}

func (m *Mailbox) due() []*letter {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.letters), func(l *letter) bool { return !l.isDue })
}

func (m *Mailbox) setDue(isDue bool, letters ...*letter) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range letters {
		l.isDue = isDue
	}
}

// replyTo returns the letter that has closed an input, or nil.
func (m *Mailbox) replyTo(inputID string) *letter {
	for _, l := range m.all() {
		if l.Closes(inputID) {
			return l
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
	messages, err := m.claim.TakeMessages(ctx, len(m.all()))
	if err != nil || len(messages) == 0 {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, message := range messages {
		l := &letter{Message: message, number: len(m.letters) + 1, isOld: len(m.letters) < m.atClaim.Taken}
		l.isDecided = l.isOld && l.isAboutOwnCall()
		l.isDue = l.hasText()
		m.letters = append(m.letters, l)
	}
	signal(m.arrived)
	if m.onArrival != nil {
		m.onArrival()
	}
	return nil
}

// listen takes each message as it comes, until stop is called. Once stop has returned, every message that the store
// shows as taken is among the letters, unless ctx has ended. A later message is too late, and its caller is told so.
func (m *Mailbox) listen(ctx context.Context, fail func(error)) (stop func()) {
	stopping := make(chan struct{})
	var listening sync.WaitGroup
	listening.Go(func() {
		for {
			select {
			case <-stopping:
				return
			case <-m.news:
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
