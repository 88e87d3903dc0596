package job

import (
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
)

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
	// KindApply writes another job's changes to a folder of the user's, or takes them out of it.
	KindApply Kind = "apply"
	// KindBestOf has several turns attempt one task, and ranks them. No worker runs it.
	KindBestOf Kind = "best_of"
)

// IsOneShot reports whether a job of this kind leaves no conversation.
func (k Kind) IsOneShot() bool { return k == KindTask || k == KindReview || k == KindBestOf }

// UsesModel reports whether a job of this kind runs an agent, and so counts as usage.
func (k Kind) UsesModel() bool { return k != KindPush && k != KindApply && k != KindBestOf }

// Request is what a caller asked for.
type Request struct {
	Kind Kind `json:"kind"`
	// Tool is the name of the tool that was called.
	Tool string `json:"tool"`
	// ID is the caller's own name for the request, if it gave one.
	ID string `json:"id,omitempty"`
	// Client is set if the call came through the local engine.
	Client Client `json:"client,omitzero"`

	Prompt Prompt `json:"prompt"`
	// Preview is the start of the prompt's text, for lists.
	Preview string `json:"preview,omitempty"`
	// PromptChars is the length of the prompt's text in characters.
	PromptChars int `json:"promptChars"`
	// Schema, if set, is a JSON Schema that the answer has to meet.
	Schema string `json:"schema,omitempty"`

	// Model and Effort choose the model and its reasoning effort. Each is empty for the default.
	Model      string     `json:"model,omitempty"`
	Effort     string     `json:"effort,omitempty"`
	Permission Permission `json:"permission"`
	// Interactive lets the turn wait for its caller. Ceiling is then the most that the caller could approve.
	Interactive bool       `json:"interactive,omitempty"`
	Ceiling     Permission `json:"ceiling,omitempty"`
	Verify      Verify     `json:"verify,omitzero"`
	// MaxCostUSD is zero for no limit.
	MaxCostUSD float64 `json:"maxCostUsd,omitempty"`
	// NotifyURL is told when the job ends, or waits for an answer.
	NotifyURL string `json:"notifyUrl,omitempty"`
	// Timeout is how long the job may run.
	Timeout time.Duration `json:"timeout"`
	// OnWorkerLost is empty unless it is FailTurn.
	OnWorkerLost OnWorkerLost `json:"onWorkerLost,omitempty"`
	// Fallback has the agents that may yet take the turn over from one that is rate limited, in order.
	Fallback []string `json:"fallback,omitempty"`

	// Directory is a folder of the user's to work in, if the caller named one.
	Directory string `json:"directory,omitempty"`
	// Isolate says that a job which would work in a folder of the user's works in a private copy of it.
	Isolate bool `json:"isolate,omitempty"`
	// Source is a repository to clone, if the caller named one.
	Source Source `json:"source,omitzero"`
	// Sources takes the place of Source if the repositories are to lie in folders of the workspace.
	Sources []Source `json:"sources,omitempty"`
	// Access is which repositories the caller may use.
	Access RepoAccess `json:"access,omitzero"`
	// NeedsIsolation says that the caller is not the operator, so the job may run only under SHIM_ISOLATION=context.
	NeedsIsolation bool `json:"needsWall,omitempty"`

	// Each of these is set for the kind of its name.
	Review *Review `json:"review,omitempty"`
	Push   *Push   `json:"push,omitempty"`
	Apply  *Apply  `json:"apply,omitempty"`
	BestOf *BestOf `json:"bestOf,omitempty"`
}

// Repos returns the repositories that the caller named.
func (r Request) Repos() []Source { return oneOrSeveral(r.Source, r.Sources) }

// OutlivesWorker reports whether the turn goes on after its worker has been lost in the middle of a step.
// A local client's environment is lost with the engine.
func (r Request) OutlivesWorker() bool { return r.OnWorkerLost != FailTurn && r.Client.Profile == "" }

// Review holds the options of a review.
type Review struct {
	// Base is the commit or branch to compare the workspace with. Without one, the uncommitted changes are reviewed.
	Base string `json:"base,omitempty"`
}

// BestOf says who attempts a task, and who decides among them.
type BestOf struct {
	Agents []string `json:"agents"`
	Judge  string   `json:"judge,omitempty"`
}

// Push holds the options of a push.
type Push struct {
	Branch string `json:"branch"`
	// Repo is the address or the folder of the repository to push, in a workspace that has several.
	Repo string `json:"repo,omitempty"`
	// KeepCommits pushes the agent's own commits, instead of one commit with all of their changes.
	KeepCommits bool `json:"keepCommits,omitempty"`
	// Exact says that the caller's push_to allows the branch, so that it is not put under the prefix.
	Exact bool `json:"exact,omitempty"`
	// PullRequest, if set, is opened or updated after the push.
	PullRequest *PullRequest `json:"pullRequest,omitempty"`
}

// Apply says whose changes to apply. Those of a turn are applied by a job in the turn's conversation.
type Apply struct {
	// JobID names the job that made the changes.
	JobID string `json:"jobId"`
	// Changes is that job's change set, which belongs to it or to its conversation.
	Changes *blob.Ref `json:"changes"`
	// Reverse undoes that job's own turn.
	Reverse bool `json:"reverse,omitempty"`
	// ConversationUID is that of the turn's conversation. It is empty for a task.
	ConversationUID string `json:"contextUid,omitempty"`
	// Task is where a task ran, since it has left no conversation that says so.
	Task *TaskPlace `json:"task,omitempty"`
}

// TaskPlace is the folder of the user's that a task worked in or copied, and the worker that saw it.
type TaskPlace struct {
	Workspace Workspace `json:"place"`
	Worker    string    `json:"worker"`
}

// RepoAccess says which of the allowed repositories a caller may use.
// With neither field set, the caller may use those that can be read without credentials.
type RepoAccess struct {
	All bool `json:"all,omitempty"`
	// Prefixes are the beginnings of the addresses that the caller may use.
	Prefixes []string `json:"prefixes,omitempty"`
}

// Client is a program on this machine that calls through the local engine.
type Client struct {
	// Profile names the program's environment. The environment itself is never stored: it stays in the engine's memory.
	Profile string `json:"profile"`
	// Folder is the program's working directory.
	Folder string `json:"folder"`
	// Depth is how many agents' turns the program runs inside. It is 0 if a person started it.
	Depth int `json:"depth,omitempty"`
}
