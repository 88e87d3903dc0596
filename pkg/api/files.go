package api

// ChangesRef holds the query of /api/changes and /api/patch. It names a job for that turn's changes, or else a conversation for all of its.
type ChangesRef struct {
	JobID string
	AnyConversation
}

// ChangeList is the answer of /api/changes.
type ChangeList struct {
	Files []ChangedFile `json:"files"`
	// More is the number of files that the list leaves out.
	More int `json:"more,omitempty"`
	// Unknown says that no changes are recorded, as in a folder outside git.
	Unknown bool `json:"unknown,omitempty"`
	// Behind says that the last turn's changes could not be stored, so the list may lack them.
	Behind bool `json:"behind,omitempty"`
}

// FileName is a path from a workspace's top.
type FileName struct {
	Path string `json:"path"`
	// Query is the path as it goes into a URL's query. Unlike JSON, that can hold a name which is not UTF-8.
	Query string `json:"query"`
}

// ChangedFile is an entry of a ChangeList.
type ChangedFile struct {
	FileName
	// Status is added, deleted or changed.
	Status string `json:"status"`
	// Version differs whenever the file's patch does.
	Version string `json:"version,omitempty"`
}

// Folder is the answer of /api/folder.
type Folder struct {
	Entries []FolderEntry `json:"entries"`
	// More is the number of entries that the list leaves out.
	More int `json:"more,omitempty"`
}

// FolderEntry is a file, a link or a folder.
type FolderEntry struct {
	FileName
	IsFolder bool   `json:"isFolder,omitempty"`
	Size     int64  `json:"size"`
	Link     string `json:"link,omitempty"`
}
