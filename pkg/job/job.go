// Package job holds the plain data that the gateway, the broker and the workers share.
//
// Jobs and conversations are stored as JSON by package record, so the tags of their fields are a file format.
// A tag never changes, even where the field has since got a better name. docs/formats.md says how to add a field.
package job

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"slices"
	"strings"
	"time"
)

// State is where a job is in its life; docs/architecture.md draws the transitions.
type State string

// The states of a job. The last three are final.
const (
	Queued      State = "queued"      // behind another job of its conversation
	Parked      State = "parked"      // first in its conversation, waiting for one of its caller's slots
	Dispatched  State = "dispatched"  // holds a slot and was offered to the workers
	Claimed     State = "claimed"     // a worker is getting its CLI ready; another may still take over
	Running     State = "running"     // the prompt may have reached the CLI, so the turn never starts over
	Deferred    State = "deferred"    // the turn has begun, and waits for its due time without a slot
	Supervising State = "supervising" // waits for the jobs that it consists of, with no worker and no slot
	Completed   State = "completed"
	Failed      State = "failed"
	TimedOut    State = "timeout"
)

// Final reports whether the state can no longer change.
func (s State) Final() bool { return s == Completed || s == Failed || s == TimedOut }

// Leased reports whether a worker holds the job.
func (s State) Leased() bool { return s == Claimed || s == Running }

// Job is one piece of work in a conversation, such as a turn or a push.
type Job struct {
	// ID is the short name that users see.
	ID string `json:"id"`
	// UID tells this job from an earlier one that drew the same ID. It is also the owner of the job's blobs.
	UID string `json:"nonce"`
	// Conversation and ConversationUID name the conversation in which the job waits and runs.
	Conversation    Address `json:"context"`
	ConversationUID string  `json:"contextUid"`
	Request         Request `json:"request"`
	// ConversationRepos are the addresses of the conversation's repositories, if the request names none.
	ConversationRepos []string `json:"contextRepos,omitempty"`
	// Replacement is a new conversation that takes the place of the present one when the turn begins.
	// If the turn never begins, the present conversation is kept.
	Replacement *Conversation `json:"replacement,omitempty"`
	// Trace holds the W3C trace headers of the call that made the job.
	Trace map[string]string `json:"trace,omitempty"`

	// CallerName is the caller's name as it is shown to people.
	CallerName string `json:"callerName"`
	// Slots is how many jobs the caller may have running at once.
	Slots int `json:"slots"`
	// ReservedSlots is how many of the slots of the agent's workers the caller must leave to other callers.
	ReservedSlots int `json:"reservedSlots,omitempty"`
	// FallbackReserves has the ReservedSlots for each of the request's fallback agents that other callers use too.
	FallbackReserves []Reserve `json:"fallbackReserves,omitempty"`
	// DailyTokens is how many tokens the caller may use in a day. Zero means no limit.
	DailyTokens int64  `json:"dailyTokens,omitempty"`
	Budget      Budget `json:"budget,omitzero"`
	// SpentUSD is how much of the turn's cost so far counts against the caller's budget. Only a turn with a limit keeps it.
	SpentUSD float64 `json:"spentUsd,omitempty"`

	// IdempotencyKey is the key of the IdempotencyLink through which a retry of the call finds this job.
	IdempotencyKey string `json:"joinKey,omitempty"`
	// Fingerprint is a hash of the call's tool and arguments, which a retry has to match.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Requester identifies the program that waits for the outcome.
	Requester string `json:"requester,omitempty"`
	// Delivered says that the requester has been given the outcome. The same call then counts as a new request, not as a retry.
	Delivered bool `json:"delivered,omitempty"`

	State State `json:"state"`
	// Due is when the sweeper next looks at the job: at a deadline, at the end of its lease, or when it expires.
	Due time.Time `json:"due"`
	// UnservedSince is when the sweeper first found that no worker which could run the job answers.
	UnservedSince time.Time `json:"unservedSince,omitzero"`
	// Successor is a worker that may run the job, although the conversation is pinned to another that is gone.
	Successor string `json:"successor,omitempty"`
	// Worker is the worker that has claimed the job.
	Worker string `json:"worker,omitempty"`
	// WorkerName is that worker's name for people. The first release leaves it out.
	WorkerName string `json:"workerName,omitempty"`
	// FencingToken is drawn at random for each claim. A worker may write the job only while this is its token.
	FencingToken string `json:"fence,omitempty"`
	// Claims counts how often the job has been claimed. An interruption sets it back to 1.
	Claims int `json:"claims,omitempty"`
	// HeldBases are the owners of the bases that the job's workers have found or are storing. They are kept until the turn ends.
	HeldBases []string `json:"heldBases,omitempty"`
	// Stop, once set, asks the worker to end the job with this error.
	Stop *Error `json:"stop,omitempty"`

	AcceptedAt time.Time `json:"acceptedAt"`
	// StartedAt is when the job first became Running.
	StartedAt time.Time `json:"begunAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
	// Turn is the job's number among the turns of its conversation, from 1. It is 0 until the turn begins.
	Turn int `json:"turn,omitempty"`
	// Resumable says that the job's worker stores its steps. The first release's do not, so their turns cannot go on elsewhere.
	Resumable bool `json:"resumable,omitempty"`
	// Step is how far the turn has come. It is nil until a tool is called or the turn is interrupted, and once the job has ended.
	Step       *Step      `json:"step,omitempty"`
	Resumption Resumption `json:"resumption,omitzero"`
	Inbox      Inbox      `json:"inbox,omitzero"`
	// Receivers are the job's push notifications of A2A.
	Receivers []Receiver `json:"receivers,omitempty"`
	// Wakes is the ID of an errand that becomes due when the job ends.
	Wakes string `json:"wakes,omitempty"`
	// Attempts and JudgeJob are the IDs of the jobs that a best_of consists of. Once it has ended, the best attempt is first.
	Attempts []string `json:"attempts,omitempty"`
	JudgeJob string   `json:"judgeJob,omitempty"`
	// EarlierAgents are those that have handed the turn on, in order.
	EarlierAgents []AgentUsage `json:"earlierAgents,omitempty"`

	// Result is set when the job ends.
	Result Result `json:"result,omitzero"`
	// Archived says that the job has outlived its time as a turn of a conversation, and has lost its events and attachments.
	// Only that conversation lists it.
	Archived bool `json:"archived,omitempty"`

	Unknown UnknownFields `json:"-"`
}

// Reserve is how many of the slots of an agent's workers a caller must leave to other callers.
type Reserve struct {
	Agent string `json:"agent"`
	Slots int    `json:"slots"`
}

// Members returns the IDs of the jobs that this one consists of.
func (j *Job) Members() []string {
	if j.JudgeJob == "" {
		return j.Attempts
	}
	return append(slices.Clone(j.Attempts), j.JudgeJob)
}

// HasBegun reports whether the job has been Running, whatever its state is now.
func (j *Job) HasBegun() bool { return !j.StartedAt.IsZero() }

// WasStopped reports whether the job has ended because someone wanted it to, which is no failure of the agent's.
func (j *Job) WasStopped() bool { return j.Result.Error != nil && j.Result.Error.Code == Killed }

// IsInterrupted reports whether the turn has begun, and has no process now.
func (j *Job) IsInterrupted() bool {
	return j.HasBegun() && j.State != Running && j.State != Supervising && !j.State.Final()
}

// ChangedAt returns when the job last began, ended, or began or ceased to wait for an answer.
func (j *Job) ChangedAt() time.Time {
	return cmp.Or(j.EndedAt, j.Inbox.ChangedAt, j.StartedAt, j.AcceptedAt)
}

// RequestID returns the caller's name for the request, or else one that begins with the job's ID.
func (j *Job) RequestID() string {
	switch {
	case j.Request.ID != "":
		return j.Request.ID
	case j.ID == "":
		return j.UID // the request was refused
	default:
		return j.ID + "-" + j.UID
	}
}

// WorkerName names a worker for people. The start of its ID tells it from others on the same host.
func WorkerName(host, workerID string) string {
	return strings.TrimSpace(host + " " + CutChars(workerID, 6))
}

// IdempotencyLink is the record under an idempotency key. It leads to the last job that a call with that key made.
type IdempotencyLink struct {
	JobID string `json:"jobId"`
}

// UnknownFields are the fields of a stored record that a newer release has written, and that this one does not know.
// Only package record looks inside. Copies of a record share the map, so it is never changed.
type UnknownFields map[string]map[string]any

// NewID draws a job ID of 8 hex digits. The broker draws again if it is taken.
func NewID() string { return randomHex(4) }

// NewToken draws a name that is unique for all practical purposes, and is safe in keys, subjects and paths.
func NewToken() string { return randomHex(12) }

func randomHex(size int) string {
	bytes := make([]byte, size)
	rand.Read(bytes)
	return hex.EncodeToString(bytes)
}
