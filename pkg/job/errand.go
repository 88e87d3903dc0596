package job

import "time"

// Queue names the processes that may do an errand.
type Queue string

// PostQueue is apart from GatewayQueue, so that slow receivers hold up nothing else. Both are served by gateways.
const (
	PostQueue    Queue = "posts"
	GatewayQueue Queue = "gateways"
)

// WorkerQueue is served by an agent's workers.
func WorkerQueue(agent string) Queue { return Queue("workers-" + agent) }

// Errand is something that a process has to do after a commit, and that must not be lost with that process.
// It may be done twice, so doing it again has to change nothing.
type Errand struct {
	// ID has only letters, digits and hyphens.
	ID    string `json:"id"`
	Queue Queue  `json:"queue"`
	// Due is when it is next taken up. While it has a Token, that is the end of its holder's lease.
	Due   time.Time `json:"due"`
	Token string    `json:"token,omitempty"`
	// Woken says that it has become due again while it was held.
	Woken bool `json:"woken,omitempty"`
	// FailingSince is zero unless the last try has failed.
	FailingSince time.Time `json:"failingSince,omitzero"`

	// Exactly one of the rest is set.

	Post *Post `json:"post,omitempty"`
	// BestOf is the ID of a job whose attempts are to be ranked, once they have ended.
	BestOf string  `json:"bestOf,omitempty"`
	Follow *Follow `json:"follow,omitempty"`
}

// Receiver is an address that is told when a job ends, or waits for an answer.
type Receiver struct {
	URL string `json:"url"`
	// The rest is set for one of A2A's push notifications. Protocol is the version of A2A that the client speaks.
	Protocol    string `json:"protocol,omitempty"`
	ID          string `json:"id,omitempty"`
	Token       string `json:"token,omitempty"`
	Scheme      string `json:"scheme,omitempty"`
	Credentials string `json:"credentials,omitempty"`
}

// Post is news for a receiver.
type Post struct {
	To Receiver `json:"to"`
	// Job is as it was then, without its texts.
	Job Job `json:"job"`
}
