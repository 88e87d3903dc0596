package job

// Base is a repository at a commit, as a checkout gives it. It is stored once, never changes, and is shared by all the
// conversations that began there. It holds only what came from the remote, and so nothing that an agent or a set-up command wrote.
type Base struct {
	// Key identifies the content. Two checkouts with the same key have the same files.
	Key string `json:"key"`
	// Repo is the repository's address, and Submodules are those of the submodules that were checked out with it.
	// A caller needs the right to all of them.
	Repo       string   `json:"repo"`
	Submodules []string `json:"submodules,omitempty"`
	// Credentials says that the operator's credentials were used to fetch some of it.
	Credentials bool `json:"credentials,omitempty"`
	// Commit is empty for a repository that has none yet.
	Commit string `json:"commit,omitempty"`

	// Files holds the checked-out files. Objects holds git's packs with the commit and its tree, but no earlier history,
	// under the paths that they have in a repository of their own, such as .git/objects/pack/.
	// Each chain may go on from that of an earlier base.
	Files   Chain `json:"files,omitzero"`
	Objects Chain `json:"objects,omitzero"`
	// Owners keep the blobs of both chains. A stored base names only its own, which holds that of the base that it goes on from.
	Owners []string `json:"owners,omitempty"`
}

// IsStored is false for a base that a turn could not store, so that only its worker's disk has it.
func (b Base) IsStored() bool { return len(b.Owners) > 0 }

// Mount is a base in its place in a workspace.
type Mount struct {
	// Path is the base's folder in the workspace, with slashes. It is empty for the top.
	Path string `json:"path,omitempty"`
	Base Base   `json:"base"`
}
