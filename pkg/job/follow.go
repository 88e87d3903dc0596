package job

import "time"

// FollowTool is the Tool of the turns and pushes that a followed pull request starts.
const FollowTool = "follow"

// PullRequest holds the options of open_pull_request.
type PullRequest struct {
	// Number is set in place of all but Draft for the push of a round, which is unattended.
	Number int64  `json:"number,omitempty"`
	Title  string `json:"title,omitempty"`
	Body   string `json:"body,omitempty"`
	Base   string `json:"base,omitempty"`
	Draft  bool   `json:"draft,omitempty"`
	// Follow is nil to leave that as it is. MaxCostUSD and CallerGroup are as in the type Follow.
	Follow      *bool   `json:"follow,omitempty"`
	MaxCostUSD  float64 `json:"maxCostUsd,omitempty"`
	CallerGroup string  `json:"callerGroup,omitempty"`
}

// Follow is the errand of a pull request whose news becomes a conversation's turns. It goes back and forth between
// the workers, which alone can reach the forge, and the gateways, which alone know the caller's rights.
type Follow struct {
	FollowTerms
	// Seen has the IDs of the news that needs no further look.
	Seen []string `json:"seen,omitempty"`
	// Holds is the branch's last commit that had exactly the conversation's files, if any had.
	Holds string `json:"holds,omitempty"`
	// ActiveAt is when there was last any news.
	ActiveAt time.Time `json:"activeAt"`
	// Rounds counts those since the caller's last turn. Turns is the conversation's count after the last round.
	Rounds int `json:"rounds,omitempty"`
	Turns  int `json:"turns,omitempty"`
	// Paused says that a limit has been reached. The news then waits for the caller's next turn.
	Paused   bool    `json:"paused,omitempty"`
	SpentUSD float64 `json:"spentUsd,omitempty"`
	// Turn has the options of the caller's last turn, which outlive that job.
	Turn Request `json:"turn,omitzero"`
	// Round is nil between rounds.
	Round *Round `json:"round,omitempty"`
}

// FollowTerms are what the caller has asked for.
type FollowTerms struct {
	Conversation    Address `json:"conversation"`
	ConversationUID string  `json:"contextUid"`
	CallerName      string  `json:"callerName"`
	// CallerGroup is the entry of the callers file that gives a person their rights. It is empty for a caller with a token.
	CallerGroup string     `json:"callerGroup,omitempty"`
	Access      RepoAccess `json:"access,omitzero"`
	Source      Source     `json:"source"`
	Branch      string     `json:"branch"`
	// Exact is as in Push.
	Exact  bool  `json:"exact,omitempty"`
	Number int64 `json:"number"`
	Draft  bool  `json:"draft,omitempty"`
	// MaxCostUSD bounds all rounds together. It is zero for no limit.
	MaxCostUSD float64 `json:"maxCostUsd,omitempty"`
}

// Round is one turn on a pull request's news, with its push and its reply.
type Round struct {
	// ID is secret until the reply, which it marks, has been posted. The request IDs of the jobs follow from it.
	ID string `json:"id"`
	// News has the IDs of what the Prompt tells.
	News   []string `json:"news,omitempty"`
	Prompt string   `json:"prompt,omitempty"`
	// Subject names the news in a few words.
	Subject string `json:"subject"`
	// Reply is set once the jobs have ended.
	Reply *RoundReply `json:"reply,omitempty"`
}

// RoundReply is what a round has come to.
type RoundReply struct {
	// Summary is in our own words. Answer and Problem may hold anything.
	Summary string `json:"summary"`
	Answer  string `json:"answer,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Commit is empty unless the push has succeeded.
	Commit string `json:"commit,omitempty"`
	// IsLast says that the pull request is followed no further.
	IsLast bool `json:"isLast,omitempty"`
}
