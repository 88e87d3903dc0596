package job

import (
	"cmp"
	"time"
)

// Address names a conversation. The same ID under another caller or agent names another conversation.
type Address struct {
	// Caller is qualified by where its name comes from, as in "token:owner".
	Caller string `json:"caller"`
	Agent  string `json:"agent"`
	// ID is what users know as context_id.
	ID string `json:"id"`
}

// Conversation is a series of turns between one caller and one agent.
type Conversation struct {
	Address Address `json:"address"`
	// UID tells this conversation from an earlier one that had the same address.
	UID string `json:"uid"`
	// Title is the start of the first prompt. The first release drops it, and the next turn then gives one.
	Title string `json:"title,omitempty"`
	// OneShot says that the conversation exists for a single job. It is never listed, and is deleted when that job ends.
	OneShot bool `json:"oneShot,omitempty"`
	// Expired says that the conversation was deleted after going unused.
	// The record stays, so that the next message is told so instead of silently beginning a new conversation.
	Expired bool `json:"expired,omitempty"`
	// Jobs are the IDs of the unfinished jobs, in the order accepted. Only the first may run.
	Jobs []string `json:"jobs,omitempty"`
	// Turns counts the turns that have begun.
	Turns     int       `json:"turns"`
	UpdatedAt time.Time `json:"updatedAt"`
	// LastWorker is the worker that ran the last turn, and so may still have its CLI running.
	LastWorker string     `json:"holder,omitempty"`
	Workspace  Workspace  `json:"place,omitzero"`
	Checkpoint Checkpoint `json:"memory,omitzero"`
	// Inherited is what a fork still shares with the conversations that it came from.
	Inherited Inheritance `json:"inherited,omitzero"`
	// Recap, if set, tells of the turns that another agent had before this conversation began.
	// It goes before each prompt until the checkpoint is Answered.
	Recap *Recap `json:"recap,omitempty"`
	// Forked says that forks may hold some of this conversation's blobs.
	Forked bool `json:"forked,omitempty"`
	// Compactions are the turns that began a new chain or followed a rewind,
	// while the checkpoints of earlier turns still hold the old one.
	Compactions []int `json:"compactions,omitempty"`
	// Published is the last push that has succeeded.
	Published *Published `json:"published,omitempty"`

	Unknown UnknownFields `json:"-"`
}

// Published is a commit that has arrived on a branch.
type Published struct {
	Repo   string `json:"repo"`
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	// URL and Number are those of the branch's pull request, if the conversation has opened or updated one.
	URL    string `json:"url,omitempty"`
	Number int64  `json:"number,omitempty"`
}

// Stored returns how much the conversation has added to the blob store, as far as its last checkpoint shows.
func (c *Conversation) Stored() int64 {
	return c.Checkpoint.Chains().Stored() - c.Inherited.Chains.Stored()
}

// Inheritance is the blobs that a fork refers to, and that other conversations have stored.
type Inheritance struct {
	// From has the UIDs of those conversations.
	From []string `json:"from,omitempty"`
	// Chains are as they were at the fork. One is zero once the fork no longer needs it.
	Chains Chains `json:"chains,omitzero"`
}

// Workspace is where a conversation's turns run. The first turn decides it.
type Workspace struct {
	// Folder is the name of the conversation's own folder inside any worker directory. It is empty before the first turn.
	Folder string `json:"folder"`
	// Directory is the folder of the user's in which the agent works. It is empty for a private workspace.
	Directory string `json:"directory,omitempty"`
	// Origin is the folder of the user's that the private workspace is a copy of. It is never set with a Directory.
	Origin string `json:"origin,omitempty"`
	// Subfolder is where in that copy, or in an imported workspace, the agent works, with slashes. It is empty for the top.
	Subfolder string `json:"subfolder,omitempty"`
	// Pinned says that only the conversation's last worker is known to see Directory or Origin. It is never set without either.
	Pinned bool `json:"pinned,omitempty"`
	// Private says that the conversation has a private workspace even before its first turn, as a fork does.
	// It is never set with a Directory.
	Private bool `json:"private,omitempty"`
	// Source is the repository that the private workspace was cloned from, if any.
	Source Source `json:"source,omitzero"`
	// Sources takes the place of Source if the repositories lie in folders of the workspace.
	Sources []Source `json:"sources,omitempty"`
}

// Repos returns the workspace's repositories.
func (w Workspace) Repos() []Source { return oneOrSeveral(w.Source, w.Sources) }

// UserFolder returns the folder of the user's that the agent works in or has a copy of, or "" if there is none.
func (w Workspace) UserFolder() string { return cmp.Or(w.Directory, w.Origin) }

func oneOrSeveral(one Source, several []Source) []Source {
	if one.Repo != "" {
		return []Source{one}
	}
	return several
}

// Source is a git repository, and a place in its history.
type Source struct {
	Repo string `json:"repo"`
	// Ref is a branch, a tag or a commit. It is empty for the default branch.
	Ref string `json:"ref,omitempty"`
	// Path is the repository's folder in the workspace, with slashes. It is empty for the top.
	Path string `json:"path,omitempty"`
}
