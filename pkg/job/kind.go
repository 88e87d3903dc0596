package job

// Kind says what a job does. A worker has a runner for each.
type Kind string

// The kinds of job.
const (
	// KindTurn is a message in a conversation.
	KindTurn Kind = "turn"
	// KindTask is a prompt with no conversation before or after it.
	KindTask Kind = "task"
	// KindReview is a task whose prompt the worker completes with the workspace's changes.
	KindReview Kind = "review"
	// KindPush pushes a conversation's changes to a branch. Its prompt is the commit message.
	KindPush Kind = "push"
)

// IsOneShot reports whether a job of this kind leaves no conversation.
func (k Kind) IsOneShot() bool { return k == KindTask || k == KindReview }

// UsesModel reports whether a job of this kind runs an agent, and so counts as usage.
func (k Kind) UsesModel() bool { return k != KindPush }
