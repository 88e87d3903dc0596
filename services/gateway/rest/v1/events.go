package v1

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/tmaxmax/go-sse"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

const eventsPath = "/v1/jobs/{job_id}/events"

// An event's ID is the api.Position after it. That of the result tells a client which reconnects that nothing more will come.
const (
	positionFormat = "%d-%d"
	endID          = "end"
)

// streamEvents sends each of a job's events under its kind, then a "status" whenever that changes, and last the "result".
func (f Front) streamEvents(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	conn := httpio.Connection(ctx)
	j, err := f.Service.Jobs.Find(ctx, conn, r.PathValue("job_id"))
	if err != nil {
		writeFailure(w, err)
		return
	}
	lastID := r.Header.Get("Last-Event-ID")
	if lastID == endID {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	from, err := positionAfter(lastID, j)
	if err == nil {
		err = f.Service.Waits.Begin(ctx, conn, j)
	}
	if err != nil {
		writeFailure(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	stream := &eventStream{w: w}
	_ = f.Service.Waits.Stream(ctx, conn, j, from, stream.send) // Without a result, the client knows to reconnect.
}

func positionAfter(lastID string, j *job.Job) (api.Position, error) {
	from := api.Position{Crashes: j.Resumption.Crashes}
	if lastID == "" {
		return from, nil
	}
	if _, err := fmt.Sscanf(lastID, positionFormat, &from.Next, &from.Crashes); err != nil || from.Next < 0 {
		return from, errors.New("Last-Event-ID must be the id of an event of this stream")
	}
	return from, nil
}

type eventStream struct {
	w http.ResponseWriter
	// phase changes with what a "status" is sent for.
	phase string
}

func (s *eventStream) send(update api.JobUpdate) error {
	messages := []*sse.Message{{}}
	messages[0].AppendComment("alive")
	first := update.Next - len(update.Events)
	for i, event := range update.Events {
		messages = append(messages, newMessage(string(event.Kind), fmt.Sprintf(positionFormat, first+i+1, update.Crashes), event))
	}
	phase := update.Job.Status
	if update.Job.Input != nil {
		phase = update.Job.Input.ID
	}
	if phase != s.phase && update.Job.CompletedAt == "" {
		messages = append(messages, newMessage("status", "", update.Job))
	}
	s.phase = phase
	if update.Result != nil {
		messages = append(messages, newMessage("result", endID, update.Result))
	}
	for _, message := range messages {
		if _, err := message.WriteTo(s.w); err != nil {
			return err
		}
	}
	return http.NewResponseController(s.w).Flush()
}

func newMessage(kind, id string, content any) *sse.Message {
	message := &sse.Message{}
	message.Type, _ = sse.NewType(kind) // One that is not valid is left out.
	if id != "" {
		message.ID = sse.ID(id)
	}
	encoded, _ := json.Marshal(content) // It is plain data.
	message.AppendData(string(encoded))
	return message
}
