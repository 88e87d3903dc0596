package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// A live worker answers from memory. One that takes longer than this is treated as gone.
const replyTimeout = time.Second

// Notice is a message for one worker. Exactly one field is set.
type Notice struct {
	// Work is for the worker that holds its context.
	Work *Work `json:"work,omitempty"`
	// Stop is the ID of a running job that has been asked to stop.
	Stop string `json:"stop,omitempty"`
	// Drop is the folder of a context that no longer exists.
	Drop string `json:"drop,omitempty"`
}

// Readiness is a worker's account of its agent.
type Readiness struct {
	Ready bool `json:"ready"`
	// Version is the CLI's, and Tested the one that the adapter is tested with.
	Version string `json:"version,omitempty"`
	Tested  string `json:"tested,omitempty"`
	// Login says which credentials the CLI will use.
	Login string `json:"login,omitempty"`
	// Problem says what is missing and how to mend it, when the agent is not ready.
	Problem string `json:"problem,omitempty"`
	// Limits say what a ready agent cannot do here.
	Limits []string `json:"limits,omitempty"`
}

// ErrNoWorker means that no worker answered.
var ErrNoWorker = errors.New("no worker answers")

// NoWorkerProblem tells a person that an agent has no worker, and what to do.
func NoWorkerProblem(agent string) string {
	return fmt.Sprintf("no worker for %s answers: start one with SHIM_AGENT=%[1]s agentshim worker", agent)
}

func workerSubject(worker string) string { return "agentshim.worker." + worker }
func offerSubject(agent string) string   { return "agentshim.offer." + agent }
func readySubject(agent string) string   { return "agentshim.ready." + agent }

// Notify hands a notice to one worker, and reports whether that accepted it.
func (b *Bus) Notify(ctx context.Context, worker string, notice Notice) (bool, error) {
	return request[bool](ctx, b, workerSubject(worker), notice)
}

// OnNotice calls accept, which must not block, for each notice to that worker.
func (b *Bus) OnNotice(worker string, accept func(Notice) bool) (stop func(), err error) {
	return respond(b, workerSubject(worker), accept)
}

// Offer hands work to any one worker of its agent, and reports whether that had room for it.
// Unlike the queue, this needs no write to disk.
func (b *Bus) Offer(ctx context.Context, work Work) (bool, error) {
	return request[bool](ctx, b, offerSubject(work.Conversation.Agent), work)
}

// OnOffer calls take, which must not block, for its share of the work that is offered to an agent.
func (b *Bus) OnOffer(agent string, take func(Work) bool) (stop func(), err error) {
	return respond(b, offerSubject(agent), take)
}

// Readiness asks any one worker of an agent how it is, for a local client's profile or for none.
func (b *Bus) Readiness(ctx context.Context, agent, profile string) (Readiness, error) {
	return request[Readiness](ctx, b, readySubject(agent), profile)
}

// OnReadiness answers for an agent until stop is called.
func (b *Bus) OnReadiness(agent string, answer func(profile string) Readiness) (stop func(), err error) {
	return respond(b, readySubject(agent), answer)
}

func request[Reply any](ctx context.Context, b *Bus, subject string, question any) (Reply, error) {
	var reply Reply
	data, err := json.Marshal(question)
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	message, err := b.conn.RequestWithContext(ctx, subject, data)
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.DeadlineExceeded) {
		return reply, ErrNoWorker
	}
	if err != nil {
		return reply, err
	}
	return reply, json.Unmarshal(message.Data, &reply)
}

// respond answers requests. One that cannot be read or answered is left to time out.
func respond[Question, Reply any](b *Bus, subject string, answer func(Question) Reply) (func(), error) {
	subscription, err := b.conn.QueueSubscribe(subject, "workers", func(message *nats.Msg) {
		var question Question
		if json.Unmarshal(message.Data, &question) != nil {
			return
		}
		if data, err := json.Marshal(answer(question)); err == nil {
			_ = message.Respond(data)
		}
	})
	if err != nil {
		return nil, err
	}
	return func() { _ = subscription.Unsubscribe() }, b.conn.Flush()
}
