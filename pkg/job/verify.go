package job

// These bound how often a failed verification goes back to the agent.
const (
	DefaultVerifyRounds = 2
	MaxVerifyRounds     = 10
)

// VerifyTool is the Tool of the events of a verification.
const VerifyTool = "verify"

// Verify says how a turn's work is to be checked.
type Verify struct {
	// Command is for a shell. If it is empty, the repository's default counts, if there is one.
	Command string `json:"command,omitempty"`
	// Rounds is nil for the default.
	Rounds *int `json:"rounds,omitempty"`
}

// Verification is what came of the last run of a verify command. Users read it in its JSON form.
type Verification struct {
	Command  string `json:"command"`
	Passed   bool   `json:"passed"`
	ExitCode int    `json:"exitCode"`
	// Output is the end of what the command printed.
	Output string `json:"output"`
	// Rounds is how often a failure has gone back to the agent.
	Rounds int `json:"rounds"`
	// ChangedChecks are the tests and the CI files among all that the conversation has changed. A long list is cut.
	ChangedChecks []string `json:"changedChecks,omitempty"`
	// Tree is git's hash of the files that were verified. It is empty in a folder of the user's.
	Tree string `json:"tree,omitempty"`
}

// Verification returns the one that holds for the checkpoint's files, or nil.
func (c Checkpoint) Verification() *Verification {
	if c.LastVerified == nil || c.Tree == "" || c.Tree != c.LastVerified.Tree {
		return nil
	}
	return c.LastVerified
}
