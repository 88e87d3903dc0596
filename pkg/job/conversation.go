package job

import (
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Address names a context. The same ID under another caller or agent is another context.
type Address struct {
	// Caller is qualified by where its name comes from, as in "token:owner".
	Caller string `json:"caller"`
	Agent  string `json:"agent"`
	ID     string `json:"id"`
}

// Conversation is one conversation.
type Conversation struct {
	Address Address `json:"address"`
	// UID is drawn anew when an address is used again after a reset.
	UID string `json:"uid"`
	// OneShot says that it serves one job, is listed nowhere, and goes when that ends.
	OneShot bool `json:"oneShot,omitempty"`
	// Expired says that this record is all that is left, so that nobody takes it for a new conversation.
	Expired bool `json:"expired,omitempty"`
	// Jobs are its unfinished jobs in the order accepted. Only the first may run.
	Jobs      []string  `json:"jobs,omitempty"`
	Turns     int       `json:"turns"`
	UpdatedAt time.Time `json:"updatedAt"`
	// LastWorker is the worker that ran the last turn, and so may have the CLI warm.
	LastWorker string     `json:"holder,omitempty"`
	Workspace  Workspace  `json:"place,omitzero"`
	Checkpoint Checkpoint `json:"memory,omitzero"`
}

// Workspace is where a context's turns run. It is fixed by the first of them.
type Workspace struct {
	// Folder is the name of the context's own folder under any worker's root.
	Folder string `json:"folder"`
	// Directory is a folder of the user's, or empty for a private workspace.
	Directory string `json:"directory,omitempty"`
	// Pinned says that only the holder is known to see Directory.
	Pinned bool `json:"pinned,omitempty"`
	// Private says that it has a private workspace before its first turn, as a fork does.
	Private bool `json:"private,omitempty"`
	// Source is what the private workspace began as.
	Source Source `json:"source,omitzero"`
}

// Source is a git repository, and a branch, tag or commit in it. An empty Ref is its default branch.
type Source struct {
	Repo string `json:"repo"`
	Ref  string `json:"ref,omitempty"`
}

// Checkpoint is what a context's turns have left behind.
type Checkpoint struct {
	// Revision is drawn anew by each turn. A process or a cached folder with another is stale.
	Revision   string `json:"revision"`
	SessionID  string `json:"sessionId,omitempty"`
	Transcript Chain  `json:"transcript,omitzero"`
	Files      Chain  `json:"workspace,omitzero"`
	// WorkspacePath is where the workspace lay in the last turn.
	WorkspacePath string `json:"path,omitempty"`
	// LeftOut are the first of the folders that the stored workspace lacks, since they can be rebuilt.
	LeftOut []string `json:"leftOut,omitempty"`
	// Changes has the newest change set as its head, and counts all of them.
	Changes    Chain  `json:"changes,omitzero"`
	BaseCommit string `json:"baseCommit,omitempty"`
	// Tree is git's name for the stored workspace's files, or BaseCommit while they are that commit's.
	// It is empty if that is not known.
	Tree string `json:"tree,omitempty"`
	// SetUpIgnored says that the stored workspace's repository ignores what the set-up command made.
	SetUpIgnored bool `json:"setUpIgnored,omitempty"`
	// Pushes are the last ones from this context, newest first, on which another push may build.
	Pushes []Pushed `json:"pushes,omitempty"`
	// Pushed are the commits of the pushes that were recorded without their branches.
	Pushed []string `json:"pushed,omitempty"`
	// Answered says that the model has responded in some turn, so that there is a conversation to lose.
	Answered bool `json:"answered,omitempty"`
	// Unsaved says that the holder's disk is ahead of the chains.
	Unsaved bool `json:"unsaved,omitempty"`
	// History lets a turn be taken out of the conversation.
	History History `json:"history,omitzero"`
}

// Pushed is a commit that was sent to a branch. It is recorded before that, so it may not have arrived.
type Pushed struct {
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	// Parents are the commits that the agent's work built on then.
	Parents []string `json:"parents,omitempty"`
	// Own is set if Commit merged in other people's work. It is a commit with the context's files alone,
	// which the next push is measured against. The repository does not have it, so Objects is a git pack that does.
	Own     string    `json:"own,omitempty"`
	Objects *blob.Ref `json:"objects,omitempty"`
}

// Chain is a stored file tree: one full pack, then a pack of changes for each later save.
type Chain struct {
	// Head is the newest pack. Each pack names the one before it.
	Head  *blob.Ref `json:"head,omitempty"`
	Packs int       `json:"packs"`
	// Format is that of the newest pack. It is 0 for format 1.
	Format int `json:"format,omitempty"`
	// Bytes is the file content in all of its packs, before compression.
	Bytes int64 `json:"bytes"`
	// Stored is what its packs take on the bus.
	Stored int64 `json:"stored"`
}

// Stored is what the memory takes on the bus.
func (m Checkpoint) Stored() int64 { return m.Transcript.Stored + m.Files.Stored + m.Changes.Stored }
