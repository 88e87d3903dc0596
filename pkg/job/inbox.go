package job

import "time"

// Inbox is what passes between a turn and its caller while the turn runs.
type Inbox struct {
	// Open is what the turn waits for an answer to, if anything.
	Open *Input `json:"open,omitempty"`
	// Messages are the caller's steers and answers, in the order accepted.
	Messages []Message `json:"messages,omitempty"`
	// Taken counts the messages that a worker has taken, to give them to the agent.
	Taken int `json:"taken,omitempty"`
	// Bytes is how much has been set aside for the messages' blobs. It is counted before they are written.
	Bytes int64 `json:"bytes,omitempty"`
	// Waited is how long the turn has waited for the answers so far.
	Waited time.Duration `json:"waited,omitempty"`
	// ChangedAt is when the turn last began or ceased to wait.
	ChangedAt time.Time `json:"changedAt,omitzero"`
}

// IsZero reports whether nothing has passed.
func (i Inbox) IsZero() bool { return i.Open == nil && len(i.Messages) == 0 && i.Bytes == 0 }

// HasMail reports whether there is a message that no worker has taken.
func (i Inbox) HasMail() bool { return i.Taken < len(i.Messages) }

// Input returns the input with that ID, be it open or closed, or nil.
func (i Inbox) Input(id string) *Input {
	if i.Open != nil && i.Open.ID == id {
		return i.Open
	}
	for _, message := range i.Messages {
		if message.Closes(id) {
			return message.Input
		}
	}
	return nil
}

// InputKind says what a turn waits for.
type InputKind string

// The kinds of input.
const (
	Question InputKind = "question"
	Approval InputKind = "approval"
)

// CommandTool is the Tool of an approval for a command that the worker runs itself, once it is allowed.
const CommandTool = "command"

// Input is a question or a request for approval.
type Input struct {
	ID   string    `json:"id"`
	Kind InputKind `json:"kind"`
	// Text is the question, or exactly what the call would do.
	Text string `json:"text"`
	// Preface is what the agent said just before it asked.
	Preface string `json:"preface,omitempty"`
	// Options are answers that the agent suggests.
	Options []string `json:"options,omitempty"`
	// Tool and Needs are an approval's. Needs is the permission that the one call takes.
	Tool  string     `json:"tool,omitempty"`
	Needs Permission `json:"needs,omitempty"`

	AskedAt   time.Time `json:"askedAt"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// Verdict is how an input was closed.
type Verdict string

// The verdicts. A question that the caller leaves to the agent is Refused.
const (
	Answered Verdict = "answered"
	Allowed  Verdict = "allowed"
	Refused  Verdict = "refused"
	Expired  Verdict = "expired"
)

// Message is a steer, or the reply to an input.
type Message struct {
	// ID goes to the agent with the message, so that a transcript shows whether it has the message.
	ID string `json:"id"`
	// RequestID is the caller's own name for the message, if it gave one, and Fingerprint is a hash of its content.
	// A retry is recognized by them.
	RequestID   string `json:"requestId,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	// Prompt may be empty in a reply.
	Prompt Prompt `json:"prompt,omitempty"`
	// Input and Verdict are set for a reply. The input is shortened once the agent has moved on.
	Input   *Input  `json:"input,omitempty"`
	Verdict Verdict `json:"verdict,omitempty"`
}

// Closes reports whether the message is the reply to that input.
func (m Message) Closes(inputID string) bool { return m.Input != nil && m.Input.ID == inputID }

// Awaits returns the input that the caller can answer now, or nil.
func (j *Job) Awaits() *Input {
	if j.Stop != nil {
		return nil
	}
	return j.Inbox.Open
}

// NeedsCaller reports whether the job has ended or waits for an answer, so that waiting for it is of no use.
func (j *Job) NeedsCaller() bool { return j.State.Final() || j.Awaits() != nil }
