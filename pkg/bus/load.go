package bus

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	loadSubject = "agentshim.census"
	// loadWindow is how long answers are collected. Nobody knows how many workers there are, so the wait cannot end sooner.
	loadWindow = 100 * time.Millisecond
)

// WorkerLoad says how busy one worker is.
type WorkerLoad struct {
	Agent string `json:"agent"`
	Name  string `json:"name"`
	// Running counts the worker's jobs, and Capacity is the most that it runs at once.
	Running  int `json:"running"`
	Capacity int `json:"capacity"`
	// Warm counts the CLIs that it keeps running between turns.
	Warm int `json:"warm"`
}

// WorkerLoads asks every worker for its load, and returns the answers that arrive within a moment.
func (b *Bus) WorkerLoads(ctx context.Context) ([]WorkerLoad, error) {
	ctx, cancel := context.WithTimeout(ctx, loadWindow)
	defer cancel()
	replies, err := b.conn.SubscribeSync(b.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = replies.Unsubscribe() }()
	if err := b.conn.PublishRequest(loadSubject, replies.Subject, nil); err != nil {
		return nil, err
	}
	loads := []WorkerLoad{}
	for {
		reply, err := replies.NextMsgWithContext(ctx)
		if err != nil { // The time is up, or there are no workers.
			return loads, nil
		}
		var load WorkerLoad
		if json.Unmarshal(reply.Data, &load) == nil {
			loads = append(loads, load)
		}
	}
}

// OnLoadRequest answers WorkerLoads for one worker until stop is called.
func (b *Bus) OnLoadRequest(answer func() WorkerLoad) (stop func(), err error) {
	return subscribe(b.conn, loadSubject, everyWorker, func(message *nats.Msg) { respond(message, answer()) })
}
