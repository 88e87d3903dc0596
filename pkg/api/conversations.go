package api

// SessionList is the result of list_sessions.
type SessionList struct {
	// NextCursor is null on the last page.
	NextCursor *string   `json:"nextCursor"`
	Sessions   []Session `json:"sessions"`
}

// Session is one conversation in a list.
type Session struct {
	ContextID string `json:"contextId"`
	Agent     string `json:"agent"`
	// SessionID is the CLI's own name for the conversation. It is null until a turn has ended.
	SessionID *string `json:"sessionId"`
	Turns     int     `json:"turns"`
	UpdatedAt string  `json:"updatedAt"`
	// Title is the start of the first prompt, if that is known.
	Title string `json:"title,omitempty"`
}

// ResetResult is the result of reset_session.
type ResetResult struct {
	ContextID string `json:"contextId"`
	// Removed is false if there was no such conversation.
	Removed bool `json:"removed"`
}

// RewindResult is the result of rewind_session.
type RewindResult struct {
	ContextID string `json:"contextId"`
	Agent     string `json:"agent"`
	// Turn is the one that the next message goes on from.
	Turn int `json:"turn"`
	// FilesRewound is false in a folder of the user's.
	FilesRewound bool   `json:"filesRewound"`
	Hint         string `json:"hint,omitempty"`
}
