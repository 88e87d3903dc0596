package bus

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/agentshim/agentshim/pkg/job"
)

func vacancySubject(agent string) string { return "agentshim.vacancy." + agent }

// Takeover describes a context that is pinned to a worker which does not answer.
type Takeover struct {
	LastWorker string        `json:"holder"`
	Workspace  job.Workspace `json:"place"`
	// Directory is the folder that the waiting job asks for, if any.
	Directory string `json:"directory,omitempty"`
	// LastTurn is when the holder was last known to run the context. It is zero if that is not known.
	LastTurn time.Time `json:"lastTurn,omitzero"`
	// Overdue says that the holder has had its time to come back.
	Overdue bool `json:"overdue,omitempty"`
}

// FindSuccessor asks all workers of an agent, and returns the first that would take the context over, or "".
func (b *Bus) FindSuccessor(ctx context.Context, agent string, vacancy Takeover) string {
	// Workers that would not stay silent, and other jobs wait meanwhile. So only the last try takes its full time.
	if !vacancy.Overdue {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, replyTimeout/10)
		defer cancel()
	}
	worker, _ := request[string](ctx, b, vacancySubject(agent), vacancy)
	return worker
}

// OnTakeover answers for a worker, whenever canFill says so, until stop is called.
func (b *Bus) OnTakeover(agent, worker string, canFill func(Takeover) bool) (stop func(), err error) {
	reply, err := json.Marshal(worker)
	if err != nil {
		return nil, err
	}
	subscription, err := b.conn.Subscribe(vacancySubject(agent), func(message *nats.Msg) {
		var vacancy Takeover
		if json.Unmarshal(message.Data, &vacancy) == nil && canFill(vacancy) {
			_ = message.Respond(reply)
		}
	})
	if err != nil {
		return nil, err
	}
	return func() { _ = subscription.Unsubscribe() }, nil
}
