package api

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"

	"github.com/agentshim/agentshim/pkg/job"
)

// RunOptions are the arguments of every tool that runs an agent.
type RunOptions struct {
	Model string `json:"model,omitempty" jsonschema:"Use this model. Default: the agent's own."`

	Effort string `json:"reasoning_effort,omitempty" enum:"minimal,low,medium,high,xhigh" jsonschema:"By default the model chooses."`

	Directory string `json:"working_directory,omitempty" jsonschema:"Work in this folder on the agent's machine. Default: the server's."`

	Repo string `json:"repo,omitempty" jsonschema:"Work in a private clone of this git URL."`

	Ref string `json:"ref,omitempty" jsonschema:"Clone this branch, tag or commit. Default: HEAD."`

	Repos []Repo `json:"repos,omitempty" jsonschema:"In place of repo, clone up to 10 into folders."`

	TimeoutS *float64 `json:"timeout_s,omitempty" jsonschema:"Stop after this many seconds. Default: the server's."`

	WaitS *float64 `json:"wait_s,omitempty" jsonschema:"Return a jobId after this many seconds; the job goes on. Default: no limit."`

	RequestID string `json:"request_id,omitempty" jsonschema:"A retry with this id joins the first job."`

	OnWorkerLost string `json:"on_worker_lost,omitempty" enum:"continue,fail" jsonschema:"If its worker crashes. Default: continue."`

	Fallback []string `json:"fallback,omitempty" jsonschema:"If the agent is rate limited, these take over, in order. Default: none."`

	MaxCostUSD *float64 `json:"max_cost_usd,omitempty" jsonschema:"Stop at this cost."`

	NotifyURL string `json:"notify_url,omitempty" listed:"false" jsonschema:"Post here when the job ends or waits for an answer."`
}

// Repo is an entry of repos. Its fields have no descriptions, since five tools would repeat them.
type Repo struct {
	URL string `json:"url"`
	Ref string `json:"ref,omitempty"`
	// Path is the repository's folder in the workspace. It defaults to the repository's name.
	Path string `json:"path,omitempty"`
}

// UnmarshalJSON also takes a bare URL. It refuses an unknown field, since to ignore "branch" would check out the wrong one.
func (r *Repo) UnmarshalJSON(encoded []byte) error {
	if json.Unmarshal(encoded, &r.URL) == nil {
		return nil
	}
	type fields Repo // It lacks this method.
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	if decoder.Decode((*fields)(r)) != nil {
		return errors.New("each entry must be an object with the string url, and at most the strings ref and path beside it")
	}
	return nil
}

// TurnOptions are the arguments of the tools whose prompt is the caller's own.
type TurnOptions struct {
	RunOptions

	// The gateway adds the default to this description, since that depends on the tool and the settings.
	Permission job.Permission `json:"permission,omitempty" enum:"read,edit,full" jsonschema:"edit may change files; full is unconfined."`

	Isolate bool `json:"isolate,omitempty" jsonschema:"Work in a private copy of the folder."`

	Interactive bool `json:"interactive,omitempty" jsonschema:"Let the agent ask you questions and for approvals. Default: false."`

	Checks

	// IsolateEdits is for a client that starts several agents at once, and knows neither their permission nor their conversations.
	IsolateEdits bool `json:"isolate_edits,omitempty" listed:"false" jsonschema:"Isolate a turn that may edit, if it can be."`

	// OutputSchema is an object, or a string that holds one, which is how some models send any object.
	OutputSchema json.RawMessage `json:"output_schema,omitempty" jsonschema:"The answer must meet this JSON Schema."`

	Attached
	AnswerLimit
}

// Checks say how a turn's work is verified.
type Checks struct {
	Verify string `json:"verify,omitempty" jsonschema:"The turn fails unless this shell command then passes."`

	VerifyRounds *float64 `json:"verify_rounds,omitempty" listed:"false" jsonschema:"How often a failure goes back. Default: 2."`
}

// Attached holds the files that go with a message.
type Attached struct {
	Attachments []Attachment `json:"attachments,omitempty" jsonschema:"Up to 20 images or files, each with base64 data, text or a path."`
}

// Attachment is an entry of attachments. Its fields have no descriptions, since five tools would repeat them.
type Attachment struct {
	Name string `json:"name,omitempty"`
	// Exactly one of the next three is set. An empty file has an empty Data or Text.
	Data *string `json:"data,omitempty"`
	Text *string `json:"text,omitempty"`
	Path string  `json:"path,omitempty"`
	// MIMEType is not relied on: the content says whether a file is an image.
	MIMEType string `json:"mime_type,omitempty"`
}

// NewAttachment returns the entry for a file with that content.
func NewAttachment(name string, content []byte) Attachment {
	return Attachment{Name: name, Data: new(base64.StdEncoding.EncodeToString(content))}
}

// AnswerLimit bounds the text in one reply.
type AnswerLimit struct {
	MaxChars *float64 `json:"max_chars,omitempty" jsonschema:"Return at most this many characters. Default: all that fit."`
}

// Fork names a conversation to begin as a copy of.
type Fork struct {
	ForkFrom string `json:"fork_from,omitempty" jsonschema:"Work on a copy of the conversation with this contextId. Default: none."`

	ForkTurn *float64 `json:"fork_turn,omitempty" jsonschema:"Copy it as it was after this turn. Default: the last."`

	ForkAgent string `json:"fork_agent,omitempty" jsonschema:"If fork_from is another agent's, name it; only its files are copied."`

	ForkHistory bool `json:"fork_history,omitempty" jsonschema:"With fork_agent, also give an account of the conversation. Default: false."`
}

// SendMessage holds the arguments of send_message.
type SendMessage struct {
	Agent string `json:"agent" jsonschema:"This agent gets the message."`

	Text string `json:"text" jsonschema:"Write the whole message: the agent cannot see your conversation."`

	ContextID string `json:"context_id,omitempty" jsonschema:"Continue this conversation, or begin one with this id. Default: a new one."`

	MessageOptions
}

// MessageOptions are the arguments of send_message that an A2A message gives in its metadata.
type MessageOptions struct {
	CreateNew bool `json:"create_new,omitempty" jsonschema:"Replace the conversation context_id by a new one. Default: false."`

	Fork
	TurnOptions
}

// Ask holds the arguments of ask, and those of ask_AGENT, which has no agent argument.
type Ask struct {
	Agent string `json:"agent" jsonschema:"This agent gets the task."`

	Prompt string `json:"prompt" jsonschema:"Describe the whole task: the agent cannot see your conversation."`

	Background *bool `json:"background,omitempty" jsonschema:"Return a jobId for wait_for_job at once. Default: true."`

	TurnOptions
}

// Review holds the arguments of review.
type Review struct {
	Agent string `json:"agent" jsonschema:"This agent does the review."`

	Base string `json:"base,omitempty" jsonschema:"Compare with this branch, tag or commit; repo needs it. Default: uncommitted work."`

	Instructions string `json:"instructions,omitempty" jsonschema:"Say what to look for. Default: bugs."`

	Fork
	RunOptions
}

// BestOf holds the arguments of best_of.
type BestOf struct {
	Agents []string `json:"agents" jsonschema:"From 2 to 8 agents, each as often as you like."`

	Text string `json:"text" jsonschema:"Describe the whole task."`

	Judge string `json:"judge,omitempty" jsonschema:"This agent decides among those that pass. Default: the smaller diff wins."`

	Fork
	TurnOptions
}

// ConversationRef names one conversation.
type ConversationRef struct {
	ContextID string `json:"context_id" jsonschema:"Give the conversation's contextId."`

	Agent string `json:"agent,omitempty" jsonschema:"Look only at this agent's conversations. Default: all agents."`
}

// OtherCaller lets an admin act on another caller's data.
type OtherCaller struct {
	Caller string `json:"caller,omitempty" listed:"false" jsonschema:"An admin may name another caller. Default: yourself."`
}

// PushBranch holds the arguments of push_branch.
type PushBranch struct {
	ConversationRef

	Branch string `json:"branch" jsonschema:"Push to this branch, which is created if need be."`

	Repo string `json:"repo,omitempty" jsonschema:"Of several repos, push the one with this url or path. Default: the changed one."`

	Message string `json:"message,omitempty" jsonschema:"Use this commit message. Default: 'Changes made through agentshim'."`

	KeepCommits bool `json:"keep_commits,omitempty" jsonschema:"Push the agent's own commits, plus one for the rest. Default: false."`
}

// OpenPullRequest holds the arguments of open_pull_request.
type OpenPullRequest struct {
	ConversationRef

	Branch string `json:"branch" jsonschema:"Push to this branch."`

	Title string `json:"title" jsonschema:"Use this title and commit message."`

	Body string `json:"body,omitempty" jsonschema:"Describe the change, in Markdown."`

	Base string `json:"base,omitempty" jsonschema:"Target this branch. Default: the cloned one."`

	Repo string `json:"repo,omitempty" jsonschema:"As for push_branch."`

	Draft bool `json:"draft,omitempty" jsonschema:"Make it a draft, as unverified work always is."`

	Follow *bool `json:"follow,omitempty" jsonschema:"Have the agent mend failed checks and conflicts, and act on reviews."`

	MaxCostUSD *float64 `json:"max_cost_usd,omitempty" jsonschema:"Limit what following costs in all."`
}

// ListLimit bounds one page of a list.
type ListLimit struct {
	Limit *float64 `json:"limit,omitempty" jsonschema:"List at most this many. Default: 50."`
}

// Search narrows a list by words.
type Search struct {
	Query string `json:"query,omitempty" listed:"false" jsonschema:"List only what has all of these words. A page may then be short."`
}

// ListSessions holds the arguments of list_sessions.
type ListSessions struct {
	Agent string `json:"agent,omitempty" jsonschema:"List only this agent's conversations. Default: all agents."`

	Cursor string `json:"cursor,omitempty" jsonschema:"Pass the last page's nextCursor. Default: the first page."`

	Search
	ListLimit
	OtherCaller
}

// ResetSession holds the arguments of reset_session.
type ResetSession struct {
	ConversationRef
	OtherCaller
}

// RewindSession holds the arguments of rewind_session.
type RewindSession struct {
	ConversationRef

	Turn float64 `json:"turn" jsonschema:"Go back to after this turn, one of the last 20."`
}

// AnyConversation names a conversation that may be another caller's. It is the query of /api/export and the like.
type AnyConversation struct {
	ConversationRef
	OtherCaller
}

// GetAgentCard holds the arguments of get_agent_card.
type GetAgentCard struct {
	Agent string `json:"agent" jsonschema:"Describe this agent."`
}

// JobRef names one job. It is all that check_job_status takes.
type JobRef struct {
	JobID string `json:"job_id" jsonschema:"Give the jobId of an earlier result."`
}

// ApplyChanges holds the arguments of apply_changes.
type ApplyChanges struct {
	JobRef

	Reverse bool `json:"reverse,omitempty" jsonschema:"Undo that turn, isolated or not. Default: false."`
}

// SteerJob holds the arguments of steer_job.
type SteerJob struct {
	JobRef

	Text string `json:"text" jsonschema:"The agent gets this before its next step."`

	RequestID string `json:"request_id,omitempty" jsonschema:"A retry with this id is delivered only once."`

	Attached
}

// AnswerJob holds the arguments of answer_job.
type AnswerJob struct {
	JobRef

	InputID string `json:"input_id" jsonschema:"Give the id of the job's input."`

	Answer string `json:"answer,omitempty" jsonschema:"Answer a question, or add words to a decision."`

	Allow *bool `json:"allow,omitempty" jsonschema:"Decide on an approval. For a question, false leaves it to the agent."`

	Attachments []Attachment `json:"attachments,omitempty" listed:"false" jsonschema:"As in steer_job."`

	RequestID string `json:"request_id,omitempty" listed:"false" jsonschema:"As in steer_job."`

	Waiting
}

// Waiting says how a call waits for a job that it has not started.
type Waiting struct {
	WaitS *float64 `json:"wait_s,omitempty" jsonschema:"Return after this many seconds; the job goes on. Default: no limit."`

	AnswerLimit
}

// KillJob holds the arguments of kill_job.
type KillJob struct {
	JobRef

	Signal string `json:"signal,omitempty" enum:"SIGTERM,SIGINT" jsonschema:"Both have the same effect. Default: SIGTERM."`
}

// ListJobs holds the arguments of list_jobs.
type ListJobs struct {
	// Status may also be "stopped" or "error", which are the two parts of "failed".
	Status string `json:"status_filter,omitempty" enum:"active,completed,failed,all" jsonschema:"The default is active, or all with an id."`

	ContextID string `json:"context_id,omitempty" jsonschema:"List only this conversation's jobs. Default: all."`

	RequestID string `json:"request_id,omitempty" jsonschema:"List only the job that was started with this request_id. Default: all."`

	AllFolders bool `json:"all_folders,omitempty" jsonschema:"Include jobs started from other folders. Default: false."`

	Agent string `json:"agent,omitempty" listed:"false" jsonschema:"List only this agent's jobs. Default: all agents."`

	Cursor string `json:"cursor,omitempty" listed:"false" jsonschema:"Pass the last page's nextCursor. Default: the first page."`

	AllCallers bool `json:"all_callers,omitempty" listed:"false" jsonschema:"An admin may list all callers' jobs. Default: false."`

	Search
	ListLimit
	OtherCaller
}

// TextRange asks for one page of a text.
type TextRange struct {
	Offset float64 `json:"offset,omitempty" jsonschema:"Pass the last page's nextOffset. Default: 0."`

	AnswerLimit
}

// ReadJob holds the arguments of read_job.
type ReadJob struct {
	JobRef

	// Part may also be "prompt", which only the console needs.
	Part string `json:"part,omitempty" enum:"output,diff,events" jsonschema:"Read this part. Default: output, the answer."`

	Since string `json:"since,omitempty" enum:"turn,start" jsonschema:"With start, a diff covers the whole conversation. Default: turn."`

	TextRange
}

// ReadFile holds the arguments of read_file.
type ReadFile struct {
	ConversationRef

	Path string `json:"path" jsonschema:"Give a path from the workspace's top, or . to list the top."`

	TextRange
	OtherCaller
}

// WaitForJob holds the arguments of wait_for_job.
type WaitForJob struct {
	JobRef

	TimeoutMS *float64 `json:"timeout_ms,omitempty" jsonschema:"Wait this many milliseconds. Default and maximum: 3600000."`

	AnswerLimit
}

// AwaitJob holds the arguments of a wait for a job's result over REST.
type AwaitJob struct {
	JobRef
	Waiting
}

// WaitForJobs holds the arguments of wait_for_jobs.
type WaitForJobs struct {
	JobIDs []string `json:"job_ids" jsonschema:"Give 1 to 100 jobIds."`

	Until string `json:"until,omitempty" enum:"all,first" jsonschema:"Wait for all jobs to end, or for the first. Default: all."`

	WaitS *float64 `json:"wait_s,omitempty" jsonschema:"Wait at most this many seconds. Default: 3600."`

	MaxChars *float64 `json:"max_chars,omitempty" jsonschema:"The answers share this many characters. Default: all that fit."`
}
