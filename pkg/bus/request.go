package bus

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

// replyTimeout is how long a worker may take to answer before it counts as gone. A live one answers from memory.
const replyTimeout = time.Second

// request sends a question as JSON, and returns the first answer. It fails with ErrNoWorker if none comes in time.
func request[Answer any](ctx context.Context, conn *nats.Conn, subject string, question any) (Answer, error) {
	var answer Answer
	data, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	reply, err := conn.RequestWithContext(ctx, subject, data)
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.DeadlineExceeded) {
		return answer, ErrNoWorker
	}
	if err != nil {
		return answer, err
	}
	err = json.Unmarshal(reply.Data, &answer)
	return answer, err
}

// These are the NATS queue groups. A request goes to only one of a group's subscribers, and to every subscriber without a group.
const (
	anyOneWorker = "workers"
	everyWorker  = ""
)

// serve answers its share of the requests on a subject, one at a time, until stop is called.
// When it returns, the server knows of the subscription. A request that cannot be decoded is left to time out.
func serve[Question, Answer any](conn *nats.Conn, subject string, answer func(Question) Answer) (stop func(), err error) {
	stop, err = subscribe(conn, subject, anyOneWorker, func(message *nats.Msg) {
		var question Question
		if json.Unmarshal(message.Data, &question) == nil {
			respond(message, answer(question))
		}
	})
	if err != nil {
		return nil, err
	}
	if err := conn.Flush(); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// subscribe calls handle for each message until stop is called. It also works while the connection is down.
func subscribe(conn *nats.Conn, subject, group string, handle nats.MsgHandler) (stop func(), err error) {
	subscription, err := conn.QueueSubscribe(subject, group, handle)
	if err != nil {
		return nil, err
	}
	// Unsubscribe fails only if the subscription has ended already.
	return func() { _ = subscription.Unsubscribe() }, nil
}

// respond sends an answer as JSON. If that fails, the request times out, which those who ask must expect anyway.
func respond(request *nats.Msg, answer any) {
	if data, err := json.Marshal(answer); err == nil {
		_ = request.Respond(data)
	}
}
