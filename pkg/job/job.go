// Package job holds the plain data that the gateway, the broker and the workers share.
// Job and Context are stored as JSON, so their field tags are a file format.
package job

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
)

// State is where a job is in its life; docs/architecture.md draws the transitions.
type State string

// The states of a job. The last three are final.
const (
	Queued     State = "queued"     // behind another job of its context
	Parked     State = "parked"     // first in its context, waiting for one of its caller's slots
	Dispatched State = "dispatched" // holds a slot and was offered to the workers
	Claimed    State = "claimed"    // a worker is getting its CLI ready; another may still take over
	Running    State = "running"    // the prompt may have reached the CLI, so it is never sent again
	Completed  State = "completed"
	Failed     State = "failed"
	TimedOut   State = "timeout"
)

// Final reports whether the state can no longer change.
func (s State) Final() bool { return s == Completed || s == Failed || s == TimedOut }

// Leased reports whether a worker holds the job.
func (s State) Leased() bool { return s == Claimed || s == Running }

// Job is one turn of a conversation.
type Job struct {
	ID string `json:"id"`
	// UID tells this job from another that drew the same short ID, and names its stored texts.
	UID             string  `json:"nonce"`
	Conversation    Address `json:"context"`
	ConversationUID string  `json:"contextUid"`
	Request         Request `json:"request"`
	// Slots is how many jobs its caller may have running.
	Slots int `json:"slots"`
	// DailyTokens, unless zero, is how many its caller may use in a day. CallerName is for people.
	DailyTokens int64  `json:"dailyTokens,omitempty"`
	CallerName  string `json:"callerName"`
	// Trace holds the W3C trace headers of the call that made the job.
	Trace map[string]string `json:"trace,omitempty"`
	// IdempotencyKey is where a retry of the call finds this job, and Fingerprint what the call was.
	IdempotencyKey string `json:"joinKey,omitempty"`
	Fingerprint    string `json:"fingerprint,omitempty"`
	// Delivered says that a caller has had the outcome, so that the same call again is no retry.
	Delivered bool `json:"delivered,omitempty"`
	// Requester stands for the program that asked for the job. Only what that program reads counts as delivered.
	Requester string `json:"requester,omitempty"`
	// Replacement is the context that takes the place of the job's present one when the turn begins. Until then that one is kept.
	Replacement *Conversation `json:"replacement,omitempty"`
	// Successor is the worker that may run the job in place of the one that its context is pinned to.
	Successor string `json:"successor,omitempty"`

	State State `json:"state"`
	// Due is when the sweeper next looks at the job: a deadline, a lease's end or its expiry.
	Due time.Time `json:"due"`
	// UnservedSince is when the job's agent was first seen to have no worker.
	UnservedSince time.Time `json:"unservedSince,omitzero"`
	Worker        string    `json:"worker,omitempty"`
	// FencingToken is the random token of the current claim. Only its holder may write the job.
	FencingToken string `json:"fence,omitempty"`
	Claims       int    `json:"claims,omitempty"`
	// Stop, once set, asks the worker to end the turn with this error.
	Stop *Error `json:"stop,omitempty"`

	AcceptedAt time.Time `json:"acceptedAt"`
	StartedAt  time.Time `json:"begunAt,omitzero"`
	EndedAt    time.Time `json:"endedAt,omitzero"`
	Turn       int       `json:"turn,omitempty"`
	Result     Result    `json:"result,omitzero"`
}

// Request is what a caller asked for.
type Request struct {
	Kind Kind   `json:"kind"`
	Tool string `json:"tool"`
	// ID is the caller's own name for the request, if it gave one.
	ID     string `json:"id,omitempty"`
	Client Client `json:"client,omitzero"`
	Prompt Prompt `json:"prompt"`
	// Preview is the prompt's start, for lists.
	Preview     string     `json:"preview,omitempty"`
	PromptChars int        `json:"promptChars"`
	Model       string     `json:"model,omitempty"`
	Effort      string     `json:"effort,omitempty"`
	Permission  Permission `json:"permission"`
	Directory   string     `json:"directory,omitempty"`
	Source      Source     `json:"source,omitzero"`
	// Access is which repositories the caller may use.
	Access RepoAccess `json:"access,omitzero"`
	// NeedsIsolation says that the caller is not the operator, so that only the context isolation will do.
	NeedsIsolation bool `json:"needsWall,omitempty"`
	// Schema, if set, is a JSON Schema that the answer has to meet.
	Schema string `json:"schema,omitempty"`
	// Review is set for KindReview, and Push for KindPush.
	Review  *Review       `json:"review,omitempty"`
	Push    *Push         `json:"push,omitempty"`
	Timeout time.Duration `json:"timeout"`
}

// Review is what to compare a workspace with. Without a Base, it is what has not been committed.
type Review struct {
	Base string `json:"base,omitempty"`
}

// Push is a branch to push to. The job's prompt is the commit's message.
type Push struct {
	Branch string `json:"branch"`
	// KeepCommits pushes the agent's own commits, in place of one that holds all of their changes.
	KeepCommits bool `json:"keepCommits,omitempty"`
}

// RepoAccess is which of the allowed repositories a caller may use. With neither field set, it is
// those that can be read without credentials.
type RepoAccess struct {
	All      bool     `json:"all,omitempty"`
	Prefixes []string `json:"prefixes,omitempty"`
}

// Client is a program on this machine that calls through the local engine.
type Client struct {
	// Profile names its environment, which is kept in the engine's memory alone.
	Profile string `json:"profile"`
	// Folder is its working directory.
	Folder string `json:"folder"`
	// Depth counts the agents' turns that it runs inside.
	Depth int `json:"depth,omitempty"`
}

// RequestID is the caller's name for the request, or else one made from the job's.
func (j *Job) RequestID() string {
	return cmp.Or(j.Request.ID, strings.TrimPrefix(j.ID+"-"+j.UID, "-"))
}

// Result is what a finished job has to show.
type Result struct {
	Output Text `json:"output,omitzero"`
	// Events holds one Event in JSON on each line.
	Events Text `json:"events,omitzero"`
	// PID and Directory are the CLI's. Directory is empty for a private workspace.
	PID       int    `json:"pid,omitempty"`
	Directory string `json:"directory,omitempty"`
	// Error is also set on a completed job, when its turn could not be saved.
	Error     *Error   `json:"error,omitempty"`
	SessionID string   `json:"sessionId,omitempty"`
	Model     string   `json:"model,omitempty"`
	Usage     Usage    `json:"usage,omitzero"`
	Denied    []Denial `json:"denied,omitempty"`
	// Changes is nil where they cannot be known: in a folder of the user's outside git.
	Changes *Changes `json:"changes,omitempty"`
	// Notes say what else the caller must know, such as that the answer was cut.
	Notes []string `json:"notes,omitempty"`
}

// Changes is what a turn did to its files.
type Changes struct {
	// Files holds the first of the paths, if there are many.
	Files []string `json:"files,omitempty"`
	// Head is the newest change set of the context. It is this turn's own if Files is not empty.
	Head       *blob.Ref `json:"head,omitempty"`
	BaseCommit string    `json:"baseCommit,omitempty"`
	// Stored is what this turn's own set takes on the bus, with its patches.
	Stored int64 `json:"stored,omitempty"`
}

// Usage counts one turn's tokens. InputTokens includes CachedTokens.
type Usage struct {
	InputTokens  int64   `json:"inputTokens"`
	CachedTokens int64   `json:"cachedTokens"`
	OutputTokens int64   `json:"outputTokens"`
	CostUSD      float64 `json:"costUsd,omitempty"`
}

// Add counts more into u.
func (u *Usage) Add(more Usage) {
	u.InputTokens += more.InputTokens
	u.CachedTokens += more.CachedTokens
	u.OutputTokens += more.OutputTokens
	u.CostUSD += more.CostUSD
}

// Denial is a tool call that the turn's permission refused.
type Denial struct {
	Tool   string `json:"tool"`
	Detail string `json:"detail,omitempty"`
}

// NewID draws a job ID: 8 hex digits, which the store makes unique.
func NewID() string { return randomHex(4) }

// NewToken draws a name that nothing else will ever have, safe in keys, subjects and paths.
func NewToken() string { return randomHex(12) }

func randomHex(size int) string {
	bytes := make([]byte, size)
	rand.Read(bytes)
	return hex.EncodeToString(bytes)
}
