package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	loadSubject    = "agentshim.census"
	processSubject = "agentshim.processes"
	// loadWindow is how long the workers' loads are collected. It is short, since a page waits for them.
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
	// Readiness is nil from a worker that is draining, has an embedded bus, or is of the first release.
	Readiness *Readiness `json:"readiness,omitempty"`
}

// WorkerLoads asks every worker for its load, and returns the answers that arrive within a moment.
func (b *Bus) WorkerLoads(ctx context.Context) ([]WorkerLoad, error) {
	return askAll[WorkerLoad](ctx, b.conn, loadSubject, loadWindow)
}

// OnLoadRequest answers WorkerLoads for one worker until stop is called.
func (b *Bus) OnLoadRequest(answer func() WorkerLoad) (stop func(), err error) {
	return subscribe(b.conn, loadSubject, everyWorker, func(message *nats.Msg) { respond(message, answer()) })
}

// Process describes a running gateway, worker or `serve`.
type Process struct {
	Name string `json:"name"`
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// BucketID identifies the bucket that the process writes its blobs to. It is empty for NATS.
	BucketID string `json:"bucketId,omitempty"`
}

func (p Process) String() string { return fmt.Sprintf("%s (process %d on %s)", p.Name, p.PID, p.Host) }

// Processes returns the processes that use this NATS. Those of the first release do not answer.
func (b *Bus) Processes(ctx context.Context) ([]Process, error) {
	if b.IsEmbedded() {
		return nil, nil // This process is its only client.
	}
	return askAll[Process](ctx, b.conn, processSubject, replyTimeout)
}

// OnProcessRequest answers Processes for this process until stop is called.
func (b *Bus) OnProcessRequest(self Process) (stop func(), err error) {
	return subscribe(b.conn, processSubject, everyWorker, func(message *nats.Msg) { respond(message, self) })
}

// askAll collects the answers on a subject. Nobody knows how many there will be, so it waits out the window unless nobody listens.
func askAll[Answer any](ctx context.Context, conn *nats.Conn, subject string, window time.Duration) ([]Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, window)
	defer cancel()
	replies, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = replies.Unsubscribe() }()
	if err := conn.PublishRequest(subject, replies.Subject, nil); err != nil {
		return nil, err
	}
	answers := []Answer{}
	for {
		reply, err := replies.NextMsgWithContext(ctx)
		if err != nil { // The time is up, or nobody listens.
			return answers, nil
		}
		var answer Answer
		if json.Unmarshal(reply.Data, &answer) == nil {
			answers = append(answers, answer)
		}
	}
}
