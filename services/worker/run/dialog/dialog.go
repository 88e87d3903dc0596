// Package dialog passes messages between a running turn and its caller: steers, questions and approvals.
//
// A CLI's own turn ends when its model stops. A job's turn goes on from there, with another prompt to the same CLI, for as long
// as the agent asks something or a message is waiting. Each message carries its ID into the transcript, so after an interruption
// the transcript itself says which of them the agent still lacks.
package dialog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/run/steps"
)

// CLI is the process that runs the turn. *launcher.CLI documents its methods.
type CLI interface {
	Run(context.Context, agent.Turn) (agent.Result, error)
	Weigh(context.Context, agent.Call) (job.Permission, string, error)
	NoteAllowed(agent.Call)
	HigherPermissions() []job.Permission
	RunCommand(ctx context.Context, command string, permission job.Permission) (launcher.Ran, error)
}

// Keeper saves the turn before it waits. *steps.Keeper documents its methods.
type Keeper interface {
	SaveAtRest()
	SaveEvents()
}

// Review is called when the agent has given its answer. It returns what the agent is to be told next, or nil.
type Review func(ctx context.Context, answer *agent.Result) (job.Prompt, error)

// Config is what a Dialog is made from.
type Config struct {
	Request job.Request
	Agent   agent.Description
	Mailbox *Mailbox
	Keeper  Keeper
	Clock   *steps.Clock
	Secrets redact.Secrets
	// InputTime is how long an input stays open. After SlotTime of that, or once Draining is closed, the turn waits elsewhere.
	InputTime time.Duration
	SlotTime  time.Duration
	Draining  <-chan struct{}

	// Open returns a message's prompt as an agent.Turn takes it.
	Open func(context.Context, job.Message) (job.Prompt, error)
	// Missing returns those of the IDs that the CLI's transcript lacks.
	Missing func(ids []string) []string
	// LastMessage returns what the agent has just said.
	LastMessage func() string
	// Note adds a sentence to the job's result.
	Note func(sentence string)
	// Stop ends the context that the turn runs in.
	Stop func(cause error)
}

// Dialog is one job's exchange with its caller, in one process. It is not safe for concurrent use.
type Dialog struct {
	config  Config
	mailbox *Mailbox
	// grants are the calls that were allowed while the turn had no process. Each lets the same call through once.
	grants []job.Input
}

// New returns a dialog that has not begun.
func New(config Config) *Dialog { return &Dialog{config: config, mailbox: config.Mailbox} }

// Begin is called for each CLI that is to get the job's prompt. It finds the messages that this CLI's session lacks.
func (d *Dialog) Begin(ctx context.Context) error {
	if err := d.mailbox.catchUp(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), error(job.AsError(err, job.WorkerLost)))
	}
	d.mailbox.setDue(false, d.mailbox.all()...)
	d.mailbox.setDue(true, d.unread()...)
	return nil
}

// unread returns the messages whose texts the transcript lacks.
func (d *Dialog) unread() []*message {
	messages := slices.DeleteFunc(d.mailbox.all(), func(msg *message) bool { return !msg.hasText() })
	if len(messages) == 0 {
		return nil
	}
	var ids []string
	for _, msg := range messages {
		ids = append(ids, msg.ID)
	}
	missing := d.config.Missing(ids)
	return slices.DeleteFunc(messages, func(msg *message) bool { return !slices.Contains(missing, msg.ID) })
}

// NoteUnread is for a turn that has failed. It tells the caller of the messages that were taken, and did not get through.
func (d *Dialog) NoteUnread() {
	for _, msg := range d.unread() {
		if msg.Verdict != job.Expired {
			d.config.Note(fmt.Sprintf("The turn ended before the agent had message %d.", msg.number))
		}
	}
}

// Run is agent.Session.Run that goes on until the agent asks nothing more, and has had every message that was taken.
// With isResumed, the turn's prompt only says that it goes on, and so comes after the messages.
func (d *Dialog) Run(ctx context.Context, cli CLI, turn agent.Turn, isResumed bool, review Review) (agent.Result, error) {
	x := &exchange{Dialog: d, cli: cli, emit: turn.Emit}
	if d.config.Request.Interactive {
		x.filter = &requestFilter{emit: turn.Emit}
		defer x.filter.flush()
		x.emit = x.filter.add
		turn.Emit = x.filter.add
		turn.Schema = nil // The CLI would not let an answer end with a question.
		turn.Prompt = slices.Concat(turn.Prompt, job.TextPrompt("\n\n"+invitation(x.higherPermissions())))
		turn.Approve = func(call agent.Call) (agent.Decision, error) { return x.approve(ctx, call) }
	}
	if d.config.Agent.Steers {
		turn.Steers = &steers{exchange: x, ctx: ctx}
	}
	x.listen(ctx)
	defer func() { x.stopListening() }()

	messages, _ := x.takeDue(ctx)
	if isResumed {
		turn.Prompt = paragraphs(messages, turn.Prompt)
	} else {
		turn.Prompt = paragraphs(turn.Prompt, messages)
	}
	var result agent.Result
	for {
		latest, err := cli.Run(ctx, turn)
		latest.Include(result)
		result = latest
		if err != nil {
			return result, err
		}
		if turn.Prompt, err = x.followUp(ctx, review, &result); err != nil || turn.Prompt == nil {
			return result, err
		}
	}
}

// exchange is one call of Run.
type exchange struct {
	*Dialog
	cli  CLI
	emit func(job.Event)
	// filter is nil unless the job is interactive.
	filter        *requestFilter
	stopListening func()
}

func (x *exchange) listen(ctx context.Context) {
	x.stopListening = x.mailbox.listen(ctx, x.config.Stop)
}

// followUp is called when the CLI has ended a reply. It returns the next prompt, or nil if the turn is over.
func (x *exchange) followUp(ctx context.Context, review Review, answer *agent.Result) (job.Prompt, error) {
	// A message that is waiting may well say what the agent would ask.
	if x.filter != nil && !x.mailbox.HasDue() {
		if err := x.putRequest(ctx); err != nil {
			return nil, err
		}
	}
	if !x.mailbox.HasDue() {
		objection, err := review(ctx, answer)
		if err != nil {
			return nil, err
		}
		if objection != nil {
			messages, _ := x.takeDue(ctx)
			return paragraphs(objection, messages), context.Cause(ctx)
		}
	}
	x.stopListening()
	if !x.mailbox.HasDue() {
		return nil, nil
	}
	x.listen(ctx)
	prompt, _ := x.takeDue(ctx)
	return prompt, context.Cause(ctx)
}

// takeDue returns the messages that wait as one prompt, or nil. If one cannot be read, it stops the turn.
func (x *exchange) takeDue(ctx context.Context) (job.Prompt, []*message) {
	var prompt job.Prompt
	due := x.mailbox.due()
	for _, msg := range due {
		if err := x.compose(ctx, msg); err != nil {
			x.config.Stop(job.AsError(err, job.StoreError))
			return nil, nil
		}
		prompt = paragraphs(prompt, msg.text)
	}
	x.mailbox.setDue(false, due...)
	return prompt, due
}

// compose gives a message its text, unless it has one.
func (x *exchange) compose(ctx context.Context, msg *message) error {
	if msg.text != nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	words, err := x.config.Open(ctx, msg.Message)
	if err != nil {
		return err
	}
	x.emit(eventFor(msg, wordsOf(msg, words)))
	heading := headingOf(msg)
	switch {
	case msg.Verdict != job.Allowed || msg.isDecided:
	case msg.isAboutOwnCall():
		x.grants = append(x.grants, *msg.Input)
	case msg.isOld:
		heading += "\n\n" + commandCutOff
	default:
		heading += "\n\n" + x.runCommand(ctx, *msg.Input)
	}
	msg.text = paragraphs(job.TextPrompt(heading), words)
	return context.Cause(ctx)
}

// paragraphs joins two prompts, of which either may be empty.
func paragraphs(first, second job.Prompt) job.Prompt {
	if len(first) == 0 || len(second) == 0 {
		return slices.Concat(first, second)
	}
	return slices.Concat(first, job.TextPrompt("\n\n"), second)
}

// steers implements agent.Steers.
type steers struct {
	exchange *exchange
	ctx      context.Context
	taken    []*message
}

func (s *steers) Take() job.Prompt {
	prompt, taken := s.exchange.takeDue(s.ctx)
	if prompt != nil {
		s.taken = taken
	}
	return prompt
}

func (s *steers) PutBack() { s.exchange.mailbox.setDue(true, s.taken...) }

func (s *steers) OnArrival(wake func()) { s.exchange.mailbox.setOnArrival(wake) }
