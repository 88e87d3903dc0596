package job

// Recap is an account of a conversation, for an agent that cannot read its transcript. Package recap makes and renders it.
type Recap struct {
	// Turns are the newest turns that had ended, oldest first. Missing counts the others.
	Turns   []RecapTurn `json:"turns,omitempty"`
	Missing int         `json:"missing,omitempty"`
	// Unfinished is the turn that the agent takes over, after a fallback.
	Unfinished *RecapTurn `json:"unfinished,omitempty"`
}

// RecapTurn is one turn of a Recap. A long text has lost its middle. A model reads this in its JSON form.
type RecapTurn struct {
	Agent  string `json:"agent"`
	Prompt string `json:"userSaid"`
	// Calls are the turn's last tool calls, one line each. EarlierCalls counts the others.
	EarlierCalls int      `json:"earlierToolCalls,omitempty"`
	Calls        []string `json:"toolCalls,omitempty"`
	Answer       string   `json:"agentSaid,omitempty"`
	// Error is the code with which the turn failed, if it did.
	Error Code `json:"error,omitempty"`
}

// HasTurns reports whether the recap tells of any turn. A nil recap does not.
func (r *Recap) HasTurns() bool { return r != nil && (len(r.Turns) > 0 || r.Unfinished != nil) }

// WithoutTurns returns what is kept of a recap once its agent has it in a transcript: how many turns came before.
func (r *Recap) WithoutTurns() *Recap {
	if r == nil || r.Missing+len(r.Turns) == 0 {
		return nil
	}
	return &Recap{Missing: r.Missing + len(r.Turns)}
}
