package job

import "github.com/agentshim/agentshim/pkg/blob"

// Result is the outcome of a job that has ended.
type Result struct {
	// Output is the answer.
	Output Text `json:"output,omitzero"`
	// Events are the job's events, as EncodeEvents writes them.
	Events Text `json:"events,omitzero"`
	// EventParts takes the place of Events if only the events up to the turn's last step were stored.
	EventParts []Text `json:"eventParts,omitempty"`
	// PID is the process ID of the CLI.
	PID int `json:"pid,omitempty"`
	// Directory is the folder of the user's in which the CLI ran. It is empty for a private workspace.
	Directory string `json:"directory,omitempty"`
	// Origin is the folder of the user's in whose private copy the CLI ran.
	Origin string `json:"origin,omitempty"`
	// Error says why the job failed. A completed job has one too if its turn could not be saved.
	Error *Error `json:"error,omitempty"`
	// SessionID is the CLI's own name for the conversation.
	SessionID string `json:"sessionId,omitempty"`
	// Model is the model that answered.
	Model  string   `json:"model,omitempty"`
	Usage  Usage    `json:"usage,omitzero"`
	Denied []Denial `json:"denied,omitempty"`
	// Changes is nil where they cannot be known, as in a folder of the user's outside git.
	Changes *Changes `json:"changes,omitempty"`
	// Verification is nil unless a verify command has run after the agent's last work.
	Verification *Verification `json:"verification,omitempty"`
	// Notes say what else the caller must know, such as that the answer was cut.
	Notes []string `json:"notes,omitempty"`
}

// EventTexts returns the job's events in order.
func (r Result) EventTexts() []Text {
	if len(r.EventParts) > 0 {
		return r.EventParts
	}
	return []Text{r.Events}
}

// Changes is what a turn did to its files.
type Changes struct {
	// Files are the paths that changed. A long list is cut.
	Files []string `json:"files,omitempty"`
	// Head is the conversation's newest change set. If Files is empty, an earlier turn stored it.
	Head *blob.Ref `json:"head,omitempty"`
	// BaseCommit is the commit that the conversation's changes start from, if there is one.
	BaseCommit string `json:"baseCommit,omitempty"`
	// Bases takes the place of BaseCommit if the repositories lie in folders of the workspace.
	Bases []BaseCommit `json:"bases,omitempty"`
	// Partial says that the change set lacks what some earlier turn did to a copy, so it must not be applied.
	Partial bool `json:"partial,omitempty"`
	// Stored is the size in the blob store of this turn's own change set, with its patches.
	Stored int64 `json:"stored,omitempty"`
}

// BaseCommit is the commit that the changes in one folder of a workspace start from.
type BaseCommit struct {
	Path string `json:"path"`
	Repo string `json:"repo"`
	// Commit is empty for a repository that had none.
	Commit string `json:"commit,omitempty"`
}

// BaseCommits returns those of the mounts that lie in folders.
func BaseCommits(mounts []Mount) []BaseCommit {
	var commits []BaseCommit
	for _, mount := range mounts {
		if mount.Path != "" {
			commits = append(commits, BaseCommit{Path: mount.Path, Repo: mount.Base.Repo, Commit: mount.Base.Commit})
		}
	}
	return commits
}

// SandboxTool is the Tool of a Denial that a command met in the worker's sandbox. The result's hint names the setting that allows it.
const SandboxTool = "sandbox"

// Denial is a tool call that the turn's permission refused.
type Denial struct {
	Tool string `json:"tool"`
	// Detail is what the call was about, such as its command or its path.
	Detail string `json:"detail,omitempty"`
}
