package job

import "github.com/agentshim/agentshim/pkg/blob"

// Checkpoint is a conversation's state after its last turn: all that another worker needs to run the next.
type Checkpoint struct {
	// Revision is drawn anew by each turn. A warm CLI or a cached folder with another revision is stale.
	Revision string `json:"revision"`
	// SessionID is the CLI's own name for the conversation.
	SessionID string `json:"sessionId,omitempty"`
	// Answered says that the model has responded in some turn. From then on, a session that cannot be resumed is an error.
	Answered bool `json:"answered,omitempty"`
	// Unsaved says that the last turn could not be stored whole, so only the last worker's disk has it.
	Unsaved bool `json:"unsaved,omitempty"`
	// Notice is what the agent has yet to be told of how its last turn ended.
	Notice string `json:"notice,omitempty"`
	// Undone are the numbers of the turns that a rewind has taken out. A long list is cut.
	Undone []int `json:"undone,omitempty"`

	// Transcript holds the CLI's own files of the conversation.
	Transcript Chain `json:"transcript,omitzero"`
	// History lets a turn be taken out of the transcript.
	History History `json:"history,omitzero"`

	// Bases are the repositories that the private workspace began with. A workspace that the first release cloned has none.
	Bases []Mount `json:"bases,omitempty"`
	// Imported takes the place of Bases if repositories that lie side by side have come back from the user's own CLI.
	// Files then holds all of their files.
	Imported []BaseCommit `json:"imported,omitempty"`
	// Files holds the private workspace, as far as it differs from Bases.
	Files Chain `json:"workspace,omitzero"`
	// WorkspacePath is the absolute path that the workspace had in the last turn.
	WorkspacePath string `json:"path,omitempty"`
	// LeftOut are folders of the workspace that were not stored, since they can be rebuilt. A long list is cut.
	LeftOut []string `json:"leftOut,omitempty"`
	// SetUpIgnored says that the stored workspace's repository ignores what the set-up command made.
	SetUpIgnored bool `json:"setUpIgnored,omitempty"`

	// Home holds the small files that the agent's commands made in HOME, and HomeLeftOut names what was too large. A long list is cut.
	Home        Chain    `json:"home,omitzero"`
	HomeLeftOut []string `json:"homeLeftOut,omitempty"`

	// Attachments holds the files that have come with the conversation's messages.
	Attachments Chain `json:"attachments,omitzero"`
	// Changes holds the change sets, one for each turn that changed a file.
	Changes Chain `json:"changes,omitzero"`
	// BaseCommit is the commit that the changes start from: that of the clone, or the first HEAD of a folder of the user's.
	BaseCommit string `json:"baseCommit,omitempty"`
	// Tree is git's hash of the stored workspace's files, or BaseCommit while they are unchanged. It is empty if it is not known.
	Tree string `json:"tree,omitempty"`
	// LastVerified is the conversation's latest verification, which any change of Tree has made void.
	LastVerified *Verification `json:"lastVerified,omitempty"`
	// Copied says that the workspace is a copy of a folder of the user's. Its repositories borrow their history from that folder's.
	Copied bool `json:"copied,omitempty"`
	// ChangesBehind says that a copy has changes which Changes lacks, because git could not read them or they could not be stored.
	ChangesBehind bool `json:"changesBehind,omitempty"`
	// Applied is what the folder that was copied has last been given of Changes.
	Applied *Applied `json:"applied,omitempty"`
	// Pushes are the conversation's latest pushes, newest first. Another push may build on them.
	Pushes []PushRecord `json:"pushes,omitempty"`
	// PushedCommits are the commits of earlier pushes whose branches are not known, as the first release recorded them.
	PushedCommits []string `json:"pushed,omitempty"`
}

// Mounts returns the repositories that the private workspace began with, as far as the checkpoint lists them.
func (c Checkpoint) Mounts() []Mount {
	if len(c.Imported) == 0 {
		return c.Bases
	}
	var mounts []Mount
	for _, imported := range c.Imported {
		mounts = append(mounts, Mount{Path: imported.Path, Base: Base{Repo: imported.Repo, Commit: imported.Commit}})
	}
	return mounts
}

// Chains returns what the checkpoint has in the blob store, apart from its bases and its history.
func (c Checkpoint) Chains() Chains {
	return Chains{Transcript: c.Transcript, Files: c.Files, Home: c.Home, Attachments: c.Attachments, Changes: c.Changes}
}

// Chains are the chains of a checkpoint.
type Chains struct {
	Transcript  Chain `json:"transcript,omitzero"`
	Files       Chain `json:"workspace,omitzero"`
	Home        Chain `json:"home,omitzero"`
	Attachments Chain `json:"attachments,omitzero"`
	Changes     Chain `json:"changes,omitzero"`
}

// Trees returns the chains that consist of packs, which are all but the changes.
func (c *Chains) Trees() []*Chain { return []*Chain{&c.Transcript, &c.Files, &c.Home, &c.Attachments} }

// Stored returns the size of the chains in the blob store.
func (c Chains) Stored() int64 {
	return c.Transcript.Stored + c.Files.Stored + c.Home.Stored + c.Attachments.Stored + c.Changes.Stored
}

// Chain is a stored file tree: one full pack, then a pack of changes for each later save.
type Chain struct {
	// Head is the newest pack, or nil if nothing is stored. Each pack refers to the one before it.
	Head *blob.Ref `json:"head,omitempty"`
	// Packs is the number of packs.
	Packs int `json:"packs"`
	// Format is above 1 if the chain may have packs that the first release cannot read.
	// It only keeps such workers away. To decode a pack, go by the format in its own header.
	Format int `json:"format,omitempty"`
	// Bytes is the size of the file content in all the packs, before compression.
	Bytes int64 `json:"bytes"`
	// Stored is the size of all the packs in the blob store.
	Stored int64 `json:"stored"`
}

// Applied is a state of a copy that its original has been brought to. The next apply goes on from it.
type Applied struct {
	// Changes is one of the conversation's change sets. Nothing holds it for this, so a fork may find it gone.
	Changes *blob.Ref `json:"changes"`
	// Undone says that the state is the one before that set's turn.
	Undone bool `json:"undone,omitempty"`
}

// PushRecord is a commit that was sent to a branch. It is recorded before it is sent, so it may not have arrived.
type PushRecord struct {
	// Path is the folder of the repository that was pushed. It is empty for one at the top of the workspace.
	Path   string `json:"path,omitempty"`
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	// Parents are the commits that the agent's work built on at the time.
	Parents []string `json:"parents,omitempty"`
	// Own is set if Commit merged in other people's work. It is a commit with only the conversation's files,
	// and the next push is measured against it.
	Own string `json:"own,omitempty"`
	// Objects is a git pack that holds Own, which the remote repository does not have.
	Objects *blob.Ref `json:"objects,omitempty"`
}

// History is what a conversation needs to go on when a turn has to be taken out of it, as when the model API refuses that turn.
type History struct {
	// Earlier holds the session as it was before each of the last few turns, newest first.
	Earlier []SavedSession `json:"earlier,omitempty"`
	// Rewound says that the last turn was taken out, so the transcript on the last worker's disk must not be used.
	Rewound bool `json:"rewound,omitempty"`
	// Refused says that the model API refused the first request of the last turn.
	Refused bool `json:"refused,omitempty"`
	// SetAside is the session with a turn that had already run tools when the API refused it.
	// The refusal may pass, so later turns try this session first, until the API accepts one of them.
	SetAside *SavedSession `json:"setAside,omitempty"`
	// Model is the model that was asked for when the API last accepted a request. It is empty for the default.
	Model string `json:"model,omitempty"`
	// TranscriptBehind says that the stored transcript lacks turns that the last worker's disk has.
	TranscriptBehind bool `json:"behind,omitempty"`
	// UnreportedWork is what the turns that were taken out have done. It is kept until the agent has been told.
	UnreportedWork *LostWork `json:"untold,omitempty"`
	// CLIVersion is the version of the CLI that last wrote the transcript, if it is known.
	CLIVersion string `json:"cliVersion,omitempty"`
}

// WithoutSessions returns the part of the history that also holds for a fork, or for a later return to this turn.
func (h History) WithoutSessions() History {
	return History{UnreportedWork: h.UnreportedWork, CLIVersion: h.CLIVersion}
}

// SavedSession is a CLI's session between two turns. Its fields mean the same as in a Checkpoint.
type SavedSession struct {
	SessionID     string `json:"sessionId,omitempty"`
	Transcript    Chain  `json:"transcript,omitzero"`
	WorkspacePath string `json:"path,omitempty"`
	Answered      bool   `json:"answered,omitempty"`
}

// LostWork is work that the workspace shows and the transcript does not.
type LostWork struct {
	// Files are the paths that changed, as far as they are known. A long list is cut.
	Files []string `json:"files,omitempty"`
}
