package job

// History is what a context keeps so that its conversation can go on when a turn has to be taken out of it.
type History struct {
	// Earlier holds the conversation as it stood before each of its last few turns, newest first.
	Earlier []SavedSession `json:"earlier,omitempty"`
	// Rewound says that the last turn was taken out, so the transcript on the holder's disk is not to be used.
	Rewound bool `json:"rewound,omitempty"`
	// Refused says that the model API refused the last turn's first request.
	Refused bool `json:"refused,omitempty"`
	// SetAside, if set, is the conversation with a turn that had run tools when the API refused it.
	// The refusal may pass, so later turns try this first, until the API accepts one of them.
	SetAside *SavedSession `json:"setAside,omitempty"`
	// Model is the one that was asked for when the API last accepted a request, or "" for the default.
	Model string `json:"model,omitempty"`
	// TranscriptBehind says that the stored transcript lacks turns which the holder's disk has.
	TranscriptBehind bool `json:"behind,omitempty"`
	// UnreportedWork, if set, is what turns that were taken out have done, until the agent has been told.
	UnreportedWork *LostWork `json:"untold,omitempty"`
	// CLIVersion is that of the CLI that last wrote the transcript, if it is known.
	CLIVersion string `json:"cliVersion,omitempty"`
}

// SavedSession is a conversation between two turns. Its fields are those of Memory.
type SavedSession struct {
	SessionID     string `json:"sessionId,omitempty"`
	Transcript    Chain  `json:"transcript,omitzero"`
	WorkspacePath string `json:"path,omitempty"`
	Answered      bool   `json:"answered,omitempty"`
}

// LostWork is work that the workspace shows and the conversation does not.
type LostWork struct {
	// Files are the first of the changed files, as far as they are known.
	Files []string `json:"files,omitempty"`
}

// ForFork returns what holds for a copy of the transcript too.
func (h History) ForFork() History {
	return History{UnreportedWork: h.UnreportedWork, CLIVersion: h.CLIVersion}
}
