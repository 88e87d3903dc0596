package api

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// The states that results report beside the final ones of job.State.
const (
	// StatusSpawned is the status of a job whose prompt has not been sent yet.
	StatusSpawned = "spawned"
	// StatusRunning is the status of a job whose prompt has been sent, and the state of an unfinished Turn.
	StatusRunning = "running"
	// StateWaiting is the state of a Turn that waits for an answer. Its job's status is still StatusRunning.
	StateWaiting = "waiting"
)

// Turn is the result of send_message. The first six fields are always present.
type Turn struct {
	State     string `json:"state"`
	ContextID string `json:"contextId"`
	// SessionID is the CLI's own name for the conversation.
	SessionID *string `json:"sessionId"`
	Output    string  `json:"output"`
	// RawError is "CODE" or "CODE: detail". A completed turn has one if it could not be saved.
	RawError  *string `json:"rawError"`
	DurationS float64 `json:"durationS"`

	// Agent is set by wait_for_jobs, in StateWaiting, and after a fallback. ContextID is that agent's conversation.
	Agent string `json:"agent,omitempty"`
	// JobID is empty if the turn was refused.
	JobID string    `json:"jobId,omitempty"`
	Turn  int       `json:"turn,omitempty"`
	Model string    `json:"model,omitempty"`
	Usage job.Usage `json:"usage,omitzero"`
	// ChangedFiles is nil if the changes are not known, and empty if there are none.
	ChangedFiles []string `json:"changedFiles,omitzero"`
	// CopyOf is the folder of the user's that the turn had a private copy of.
	CopyOf     string          `json:"copyOf,omitempty"`
	Denied     []job.Denial    `json:"denied,omitempty"`
	Structured json.RawMessage `json:"structuredOutput,omitempty"`
	Hint       string          `json:"hint,omitempty"`
	// NextOffset is where read_job continues an Output that was cut.
	NextOffset int    `json:"nextOffset,omitempty"`
	TraceID    string `json:"traceId,omitempty"`
	// Joined says that the call was a retry, and got the first call's job.
	Joined bool `json:"joined,omitempty"`
	// Resumed is how often the turn went on in another process.
	Resumed      int               `json:"resumed,omitempty"`
	Verification *job.Verification `json:"verification,omitempty"`
	// Input is set in StateWaiting.
	Input *Input `json:"input,omitempty"`
}

// Input is a question or an approval that a job waits for.
type Input struct {
	ID   string        `json:"id"`
	Kind job.InputKind `json:"kind"`
	// Text is the question, or exactly what the call would do. Preface is what the agent said just before.
	Text    string   `json:"text"`
	Preface string   `json:"preface,omitempty"`
	Options []string `json:"options,omitempty"`
	// Tool and Permission are an approval's. The permission is what the one call takes.
	Tool       string         `json:"tool,omitempty"`
	Permission job.Permission `json:"permission,omitempty"`
	ExpiresAt  string         `json:"expiresAt"`
}

// Describe words the input for a person. What is to be approved comes last, so that nothing can pass for a part of it.
func (i *Input) Describe(agent string) string {
	if i.Kind == job.Question {
		text := agent + " asks:\n\n" + strings.TrimSpace(i.Preface+"\n\n"+i.Text)
		for n, option := range i.Options {
			text += fmt.Sprintf("\n%d. %s", n+1, option)
		}
		return text
	}
	where := "with the permission edit"
	if i.Permission == job.Full {
		where = "outside any sandbox"
	}
	text := fmt.Sprintf("%s asks to make this one call (%s) %s:\n\n%s", agent, i.Tool, where, i.Text)
	if i.Preface == "" {
		return text
	}
	const maxReasonChars = 500
	return fmt.Sprintf("%s says: %q\n\n%s", agent, job.OneLine(i.Preface, maxReasonChars), text)
}

// Choose returns the option whose number a person has typed, or else what they typed.
func (i *Input) Choose(typed string) string {
	if n, err := strconv.Atoi(strings.TrimSpace(typed)); err == nil && n >= 1 && n <= len(i.Options) && !slices.Contains(i.Options, typed) {
		return i.Options[n-1]
	}
	return typed
}

// The statuses of a SteerResult.
const (
	// SteerTaken says that the running turn has the message, and gives it to the model before its next request.
	SteerTaken = "taken"
	// SteerQueued says that the job has no process now, and will take the message when it has.
	SteerQueued = "queued"
)

// SteerResult is the result of steer_job.
type SteerResult struct {
	JobID  string `json:"jobId"`
	Status string `json:"status"`
	// Message is its number among the job's steers and answers, from 1.
	Message int    `json:"message"`
	Joined  bool   `json:"joined,omitempty"`
	Hint    string `json:"hint,omitempty"`
}

// Handle is what a caller needs to come back for a job.
type Handle struct {
	Agent  string `json:"provider"`
	JobID  string `json:"jobId"`
	Status string `json:"status"`
	Joined bool   `json:"joined,omitempty"`
	Hint   string `json:"hint,omitempty"`
}

// JobStatus is the result of check_job_status and kill_job. The result of list_jobs is an array of them.
type JobStatus struct {
	Agent        string `json:"provider"`
	JobID        string `json:"jobId"`
	RequestID    string `json:"requestId"`
	Status       string `json:"status"`
	Model        string `json:"model"`
	SpawnedAt    string `json:"spawnedAt"`
	PID          int    `json:"pid,omitempty"`
	CompletedAt  string `json:"completedAt,omitempty"`
	Error        string `json:"error,omitempty"`
	KilledByUser bool   `json:"killedByUser,omitempty"`
	// StoppedBy is the name of the caller who has stopped the job, or is stopping it.
	StoppedBy string `json:"stoppedBy,omitempty"`
	// Kind is empty for a turn and for a task.
	Kind       job.Kind       `json:"kind,omitempty"`
	Permission job.Permission `json:"permission,omitempty"`
	// Archived says that the job is older than SHIM_KEEP_JOBS_S, and has lost its events.
	Archived bool `json:"archived,omitempty"`

	// Caller, Worker and Repos are set for an admin, and CallerID too if the job is another caller's.
	Caller   string `json:"caller,omitempty"`
	CallerID string `json:"callerId,omitempty"`
	// Worker is the name of the host or the pod that has claimed the job, and then the start of the worker's ID.
	Worker string `json:"worker,omitempty"`
	// Repos has the addresses of the workspace's repositories, without users or passwords.
	Repos []string `json:"repos,omitempty"`

	ContextID     string       `json:"contextId,omitempty"`
	Turn          int          `json:"turn,omitempty"`
	PromptPreview string       `json:"promptPreview,omitempty"`
	Attachments   []string     `json:"attachments,omitempty"`
	Directory     string       `json:"cwd,omitempty"`
	CopyOf        string       `json:"copyOf,omitempty"`
	Usage         job.Usage    `json:"usage,omitzero"`
	ChangedFiles  []string     `json:"changedFiles,omitzero"`
	Denied        []job.Denial `json:"denied,omitempty"`
	TraceID       string       `json:"traceId,omitempty"`
	// Activity says what an unfinished job is doing or waiting for.
	Activity string `json:"activity,omitempty"`
	// Resumed is how often the turn has gone on in another process.
	Resumed      int               `json:"resumed,omitempty"`
	Verification *job.Verification `json:"verification,omitempty"`
	// Attempts are the jobs of a best_of.
	Attempts []string `json:"attempts,omitempty"`
	// Input is what a running job waits for, if anything.
	Input *Input `json:"input,omitempty"`
}

// WaitedJobs is the result of wait_for_jobs.
type WaitedJobs struct {
	Done []Turn `json:"done"`
	// Pending holds the IDs of the unfinished jobs.
	Pending []string `json:"pending"`
	// Waiting has those of them that wait for an answer.
	Waiting []Turn `json:"waiting,omitempty"`
}

// TextPage is the result of read_job, and of read_file for a text or a folder.
type TextPage struct {
	Text string `json:"text"`
	// NextOffset counts characters. It is null on the last page.
	NextOffset *int   `json:"nextOffset"`
	Status     string `json:"status,omitempty"`
	BaseCommit string `json:"baseCommit,omitempty"`
	// Bases takes the place of BaseCommit in a workspace with several repositories.
	Bases []job.BaseCommit `json:"bases,omitempty"`
}

// StructuredAnswer is the structured content of a plain answer that meets an output_schema.
type StructuredAnswer struct {
	Hint       string          `json:"hint"`
	JobID      string          `json:"jobId"`
	Structured json.RawMessage `json:"structuredOutput"`
}

// ReviewResult is the result of review.
type ReviewResult struct {
	Summary string `json:"summary"`
	// Findings is an array of {severity, file, line, title, detail}, as the agent wrote it.
	Findings json.RawMessage `json:"findings"`
	JobID    string          `json:"jobId"`
	Hint     string          `json:"hint,omitempty"`
}

// BestOfResult is the result of best_of.
type BestOfResult struct {
	// State is running, completed, or failed if no attempt has passed.
	State    string  `json:"state"`
	JobID    string  `json:"jobId"`
	RawError *string `json:"rawError"`
	// Winner is the first of Attempts, if that has passed.
	Winner *Turn `json:"winner"`
	// Reason says why it has won.
	Reason   string `json:"reason,omitempty"`
	Attempts []Turn `json:"attempts"`
	// Usage is that of the attempts and the judge together.
	Usage  job.Usage `json:"usage,omitzero"`
	Hint   string    `json:"hint,omitempty"`
	Joined bool      `json:"joined,omitempty"`
}

// PushResult is the result of push_branch and of open_pull_request. The worker stores it as the job's output.
type PushResult struct {
	// URL, Number and Draft are those of the pull request, if one was asked for.
	URL    string `json:"url,omitempty"`
	Number int64  `json:"number,omitempty"`
	Draft  bool   `json:"draft,omitempty"`
	// Path is the folder of the repository that was pushed, in a workspace with several.
	Path   string `json:"path,omitempty"`
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	Hint   string `json:"hint,omitempty"`
}

// ApplyResult is the result of apply_changes. The worker stores it as the job's output.
type ApplyResult struct {
	// Directory is the folder that ChangedFiles are relative to.
	Directory string `json:"directory"`
	// ChangedFiles are the paths that were written or deleted. A long list is cut, and Hint then says so.
	ChangedFiles []string `json:"changedFiles"`
	Hint         string   `json:"hint,omitempty"`
}

// NoEvents stands in place of an event's number, and asks a job's stream only for its status and result.
const NoEvents = -1

// Position is where a client continues a broken stream. It gives the fields in the query, as "from" and "crashes".
type Position struct {
	// Next is the number of the next event.
	Next int `json:"next"`
	// Crashes is how often the job has lost its worker. Each time, new events take the numbers of those that were lost.
	Crashes int `json:"crashes,omitempty"`
}

// JobUpdate is one line of /api/jobs/ID/events.
type JobUpdate struct {
	Job    JobStatus   `json:"job"`
	Events []job.Event `json:"events,omitempty"`
	Position
	// Result is set on the last line.
	Result *Turn `json:"result,omitempty"`
}

// Notification is the body of a post to a notify_url.
type Notification struct {
	// Type is job.completed, job.failed or job.waiting.
	Type      string    `json:"type"`
	Timestamp string    `json:"timestamp"`
	Data      JobStatus `json:"data"`
}
