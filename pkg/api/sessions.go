package api

import "github.com/agentshim/agentshim/pkg/job"

// This file has what passes between `agentshim sessions` and a gateway when a conversation moves to an agent's own CLI, or back.

// These are the names at the top of an export, and of the archive of an import.
const (
	ArchiveWorkspace  = "workspace"
	ArchiveTranscript = "transcript"
	// ArchiveImport is the first file of an import's archive, and holds an Import.
	ArchiveImport = "import.json"
)

// ImportPath is where an import's archive is posted: a tar file in zstd, with its paths in the order of snapshot.ComparePaths.
const ImportPath = "/api/import"

// ImportWindowBytes is the largest window that the zstd stream of an import may have.
const ImportWindowBytes = 1 << 20

// RevisionHeader is set on the answer of /api/export, and holds the Revision of the conversation that the archive has.
const RevisionHeader = "Agentshim-Revision"

// Conversation is the answer of /api/conversation. It says what no agent has had a hand in, apart from SessionID and LeftOut.
type Conversation struct {
	Session
	// UID tells this conversation from an earlier or a later one with the same name.
	UID string `json:"uid"`
	// Revision changes with each turn. It is empty until one has ended.
	Revision string `json:"revision"`
	// Undone are the turns that a rewind has taken out.
	Undone []int `json:"undoneTurns,omitempty"`
	// Jobs are the IDs of the unfinished jobs.
	Jobs []string `json:"jobs,omitempty"`
	// Unsaved says that the last turn could not be stored.
	Unsaved bool `json:"unsaved,omitempty"`
	// Directory is the folder of the user's in which the agent works. It is empty for a private workspace.
	Directory string `json:"directory,omitempty"`
	// Origin is the folder of the user's that the private workspace is a copy of, if any.
	Origin string `json:"origin,omitempty"`
	// Subfolder is where in the private workspace the agent works, with slashes. It is empty for the top.
	Subfolder string `json:"subfolder,omitempty"`
	// Repos are the repositories that the private workspace began with.
	Repos []Start `json:"repos,omitempty"`
	// LeftOut are folders of the workspace that were not stored. A long list is cut.
	LeftOut []string `json:"leftOut,omitempty"`
	// Sources are the repositories as the caller has named them. Unlike Repos, they are known during the first turn.
	Sources []job.Source `json:"sources,omitempty"`
	// Verification is set if a verify command has run on exactly the present files.
	Verification *job.Verification `json:"verification,omitempty"`
	Published    *job.Published    `json:"published,omitempty"`
	// Following is "on" or "paused" while the pull request in Published is followed.
	Following string `json:"following,omitempty"`
}

// Start is the commit at which a conversation began in a repository. Diffs are measured from it, and pushes build on it.
type Start struct {
	// Path is the repository's folder in the workspace, with slashes. It is empty for the top.
	Path string `json:"path,omitempty"`
	// URL is empty for a repository with no remote, and Ref if no branch is known.
	URL string `json:"url,omitempty"`
	Ref string `json:"ref,omitempty"`
	// Commit is empty for a repository that had none.
	Commit string `json:"commit,omitempty"`
}

// Import describes a native session that is to become a conversation. It is also the body of /api/import/check.
type Import struct {
	ContextID string `json:"contextId"`
	Agent     string `json:"agent"`
	// SessionID is the CLI's own name for the session.
	SessionID string `json:"sessionId"`
	// Replace lets the import take the place of the conversation with that ID.
	Replace bool `json:"replace,omitempty"`
	// Revision is set if the session goes on from that conversation, and is the revision that it went on from.
	Revision string `json:"revision,omitempty"`
	// Directory is a folder of the user's for the conversation to work in. The archive then has no workspace.
	Directory string `json:"directory,omitempty"`
	// Subfolder is as in Conversation.
	Subfolder string `json:"subfolder,omitempty"`
	// Repo is the repository at the top of the workspace, if there is one.
	Repo *Start `json:"repo,omitempty"`
}

// ImportPlan is the answer of /api/import/check.
type ImportPlan struct {
	// URL is the address by which the caller may use the import's repository. It is empty if there is none.
	URL string `json:"url,omitempty"`
	// MaxBytes is the most that the archive's files may hold together.
	MaxBytes int64 `json:"maxBytes"`
	// Hint says why the repository cannot be used, or pushed to.
	Hint string `json:"hint,omitempty"`
}
