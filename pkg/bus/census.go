package bus

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"
)

const censusSubject = "agentshim.census"

// WorkerLoad is a worker's account of itself.
type WorkerLoad struct {
	Agent    string `json:"agent"`
	Name     string `json:"name"`
	Running  int    `json:"running"`
	Capacity int    `json:"capacity"`
	Warm     int    `json:"warm"`
}

// WorkerLoads asks every worker, and returns the answers that come in a moment.
func (b *Bus) WorkerLoads(ctx context.Context) ([]WorkerLoad, error) {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	replies, err := b.conn.SubscribeSync(b.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = replies.Unsubscribe() }()
	workers := []WorkerLoad{}
	for err = b.conn.PublishRequest(censusSubject, replies.Subject, nil); err == nil; {
		var load WorkerLoad
		message, ended := replies.NextMsgWithContext(ctx)
		if ended != nil {
			break
		}
		if json.Unmarshal(message.Data, &load) == nil {
			workers = append(workers, load)
		}
	}
	return workers, err
}

// OnLoadRequest answers for a worker until stop is called.
func (b *Bus) OnLoadRequest(answer func() WorkerLoad) (stop func(), err error) {
	subscription, err := b.conn.Subscribe(censusSubject, func(message *nats.Msg) {
		if data, err := json.Marshal(answer()); err == nil {
			_ = message.Respond(data)
		}
	})
	return func() { _ = subscription.Unsubscribe() }, err
}
