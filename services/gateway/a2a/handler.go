package a2a

import (
	"cmp"
	"context"
	"errors"
	"iter"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// requestHandler implements a2asrv.RequestHandler. The connection of each call has been narrowed to one agent.
type requestHandler struct {
	service *service.Service
	tasks   taskRenderer
}

func newRequestHandler(s *service.Service) requestHandler {
	return requestHandler{service: s, tasks: taskRenderer{results: s.Results, texts: s.Texts}}
}

func (h requestHandler) SendMessage(ctx context.Context, request *sdk.SendMessageRequest) (sdk.SendMessageResult, error) {
	config := cmp.Or(request.Config, &sdk.SendMessageConfig{})
	j, err := h.start(ctx, request, !config.ReturnImmediately)
	if err != nil {
		return nil, err
	}
	if !config.ReturnImmediately {
		j = h.service.Waits.UntilEnded(ctx, httpio.Connection(ctx), j)
	}
	return h.render(ctx, j, taskParts{historyLength: config.HistoryLength, artifacts: true})
}

func (h requestHandler) SendStreamingMessage(ctx context.Context, request *sdk.SendMessageRequest) iter.Seq2[sdk.Event, error] {
	return h.stream(ctx, (*job.Job).NeedsCaller, func() (*job.Job, error) { return h.start(ctx, request, true) })
}

func (h requestHandler) SubscribeToTask(ctx context.Context, request *sdk.SubscribeToTaskRequest) iter.Seq2[sdk.Event, error] {
	hasEnded := func(j *job.Job) bool { return j.State.Final() }
	return h.stream(ctx, hasEnded, func() (*job.Job, error) {
		j, err := h.find(ctx, request.ID)
		if err != nil {
			return nil, err
		}
		if j.State.Final() {
			return nil, sdk.NewError(sdk.ErrUnsupportedOperation, "the task has ended: get it")
		}
		return j, asProtocolError(h.service.Waits.Begin(ctx, httpio.Connection(ctx), j))
	})
}

func (h requestHandler) GetTask(ctx context.Context, request *sdk.GetTaskRequest) (*sdk.Task, error) {
	j, err := h.find(ctx, request.ID)
	if err != nil {
		return nil, err
	}
	return h.render(ctx, j, taskParts{historyLength: request.HistoryLength, artifacts: true})
}

func (h requestHandler) CancelTask(ctx context.Context, request *sdk.CancelTaskRequest) (*sdk.Task, error) {
	j, err := h.find(ctx, request.ID)
	if err != nil {
		return nil, err
	}
	if !j.State.Final() {
		if j, err = h.service.Jobs.Cancel(ctx, httpio.Connection(ctx), j); err != nil {
			return nil, err
		}
	}
	if j.State.Final() && stateOf(j) != sdk.TaskStateCanceled {
		return nil, sdk.ErrTaskNotCancelable
	}
	return h.render(ctx, j, taskParts{artifacts: true})
}

func (h requestHandler) find(ctx context.Context, id sdk.TaskID) (*job.Job, error) {
	if id == "" {
		return nil, sdk.NewError(sdk.ErrInvalidParams, "id is missing")
	}
	j, err := h.service.Jobs.Find(ctx, httpio.Connection(ctx), string(id))
	if errors.Is(err, service.ErrNotFound) {
		return nil, sdk.ErrTaskNotFound
	}
	return j, err
}

func (h requestHandler) render(ctx context.Context, j *job.Job, parts taskParts) (*sdk.Task, error) {
	task, _, err := h.tasks.render(ctx, j, parts)
	return task, err
}

// start begins the turn that a message asks for, or gives the message to the task that it names. It empties the request.
func (h requestHandler) start(ctx context.Context, request *sdk.SendMessageRequest, waits bool) (*job.Job, error) {
	if err := checkMessage(request); err != nil {
		return nil, err
	}
	receivers, err := receiversOf(ctx, request)
	if err != nil {
		return nil, err
	}
	if request.Message.TaskID != "" {
		for _, receiver := range receivers {
			if err := h.addReceiver(ctx, request.Message.TaskID, receiver); err != nil {
				return nil, err
			}
		}
		return h.continueTask(ctx, request, waits)
	}
	conn := httpio.Connection(ctx)
	args, err := argumentsOf(request, conn)
	if err != nil {
		return nil, err
	}
	dropContent(request)
	if waits {
		if err := budget.BeginWait(ctx, 1); err != nil {
			return nil, asProtocolError(err)
		}
	}
	j, err := h.service.Turns.Start(ctx, conn, args, receivers...)
	if refusal, ok := errors.AsType[*service.Refusal](err); ok {
		return nil, sdk.NewError(sdk.ErrServerError, refusal.Error())
	}
	if err != nil {
		return nil, asInvalidParams(err)
	}
	return j, nil
}

// stream sends the events of the job that open returns until isOver says so, or else open's error.
func (h requestHandler) stream(ctx context.Context, isOver func(*job.Job) bool, open func() (*job.Job, error)) iter.Seq2[sdk.Event, error] {
	return func(yield func(sdk.Event, error) bool) {
		j, err := open()
		if err == nil {
			err = taskStream{waits: h.service.Waits, tasks: h.tasks, isOver: isOver, yield: yield}.run(ctx, j)
		}
		// When the gateway stops, the stream just ends, and the client subscribes again through another.
		if err != nil && !errors.Is(err, errStreamOver) && !errors.Is(err, service.ErrInterrupted) {
			yield(nil, asProtocolError(err))
		}
	}
}

func (requestHandler) GetExtendedAgentCard(context.Context, *sdk.GetExtendedAgentCardRequest) (*sdk.AgentCard, error) {
	return nil, sdk.ErrUnsupportedOperation
}
