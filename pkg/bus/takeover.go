package bus

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/agentshim/agentshim/pkg/job"
)

func takeoverSubject(agent string) string { return "agentshim.vacancy." + agent }

// Takeover describes a conversation that is pinned to a worker which does not answer.
type Takeover struct {
	LastWorker string        `json:"holder"`
	Workspace  job.Workspace `json:"place"`
	// Directory is the folder that the waiting job asks for, if any.
	Directory string `json:"directory,omitempty"`
	// LastTurn is when LastWorker was last known to run the conversation. It is zero if that is not known.
	LastTurn time.Time `json:"lastTurn,omitzero"`
	// Overdue says that LastWorker has had its time to come back.
	Overdue bool `json:"overdue,omitempty"`
}

// FindSuccessor asks all workers of an agent to take a conversation over. It returns the first that can, or "" if none answers.
func (b *Bus) FindSuccessor(ctx context.Context, agent string, takeover Takeover) string {
	// Workers that cannot take over stay silent, so a vain request lasts until its timeout, and holds up other jobs.
	// Only the last attempt, when the worker is overdue, therefore waits the full time.
	timeout := replyTimeout / 10
	if takeover.Overdue {
		timeout = replyTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	worker, _ := request[string](ctx, b.conn, takeoverSubject(agent), takeover)
	return worker
}

// OnTakeover answers FindSuccessor with the worker's name whenever canTakeOver returns true, until stop is called.
func (b *Bus) OnTakeover(agent, worker string, canTakeOver func(Takeover) bool) (stop func(), err error) {
	return subscribe(b.conn, takeoverSubject(agent), everyWorker, func(message *nats.Msg) {
		var takeover Takeover
		if json.Unmarshal(message.Data, &takeover) == nil && canTakeOver(takeover) {
			respond(message, worker)
		}
	})
}
