package a2a

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/google/uuid"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// legacyKey marks the context of a request in A2A 0.3.
type legacyKey struct{}

func checkNotifies(ctx context.Context) error {
	if !httpio.Connection(ctx).Settings.Notifies() {
		return sdk.ErrPushNotificationNotSupported
	}
	return nil
}

// receiversOf returns the one that a message's configuration names, if any.
func receiversOf(ctx context.Context, request *sdk.SendMessageRequest) ([]job.Receiver, error) {
	if request.Config == nil || request.Config.PushConfig == nil {
		return nil, nil
	}
	return []job.Receiver{receiverOf(ctx, request.Config.PushConfig)}, checkNotifies(ctx)
}

// receiverOf names a receiver without an ID after its address, so that giving it again adds no second one.
func receiverOf(ctx context.Context, config *sdk.PushConfig) job.Receiver {
	receiver := job.Receiver{URL: config.URL, Protocol: string(sdk.Version), Token: config.Token}
	receiver.ID = cmp.Or(config.ID, uuid.NewSHA1(uuid.NameSpaceURL, []byte(config.URL)).String())
	if ctx.Value(legacyKey{}) != nil {
		receiver.Protocol = string(a2av0.Version)
	}
	if config.Auth != nil {
		receiver.Scheme = config.Auth.Scheme
		receiver.Credentials = config.Auth.Credentials
	}
	return receiver
}

func configOf(taskID sdk.TaskID, receiver job.Receiver) *sdk.PushConfig {
	config := &sdk.PushConfig{TaskID: taskID, ID: receiver.ID, URL: receiver.URL, Token: receiver.Token}
	if receiver.Scheme != "" {
		config.Auth = &sdk.PushAuthInfo{Scheme: receiver.Scheme, Credentials: receiver.Credentials}
	}
	return config
}

// findForPush returns a task whose receivers the caller may see and change.
func (h requestHandler) findForPush(ctx context.Context, id sdk.TaskID) (*job.Job, error) {
	if err := checkNotifies(ctx); err != nil {
		return nil, err
	}
	j, err := h.find(ctx, id)
	if err != nil {
		return nil, err
	}
	return j, asRefusal(h.service.Jobs.CheckOwner(httpio.Connection(ctx), j))
}

func (h requestHandler) addReceiver(ctx context.Context, id sdk.TaskID, receiver job.Receiver) error {
	j, err := h.findForPush(ctx, id)
	if err != nil {
		return err
	}
	return asRefusal(h.service.Jobs.AddReceiver(ctx, httpio.Connection(ctx), j, receiver))
}

func (h requestHandler) CreateTaskPushConfig(ctx context.Context, config *sdk.PushConfig) (*sdk.PushConfig, error) {
	receiver := receiverOf(ctx, config)
	if err := h.addReceiver(ctx, config.TaskID, receiver); err != nil {
		return nil, err
	}
	return configOf(config.TaskID, receiver), nil
}

func (h requestHandler) GetTaskPushConfig(ctx context.Context, request *sdk.GetTaskPushConfigRequest) (*sdk.PushConfig, error) {
	j, err := h.findForPush(ctx, request.TaskID)
	if err != nil {
		return nil, err
	}
	for _, receiver := range j.Receivers {
		if request.ID == "" || receiver.ID == request.ID { // A2A 0.3 may leave the ID out.
			return configOf(request.TaskID, receiver), nil
		}
	}
	return nil, sdk.NewError(sdk.ErrTaskNotFound, "the task has no push notification with this id")
}

func (h requestHandler) ListTaskPushConfigs(
	ctx context.Context, request *sdk.ListTaskPushConfigRequest,
) (*sdk.ListTaskPushConfigResponse, error) {
	j, err := h.findForPush(ctx, request.TaskID)
	if err != nil {
		return nil, err
	}
	response := &sdk.ListTaskPushConfigResponse{Configs: []*sdk.PushConfig{}}
	for _, receiver := range j.Receivers {
		response.Configs = append(response.Configs, configOf(request.TaskID, receiver))
	}
	return response, nil
}

func (h requestHandler) DeleteTaskPushConfig(ctx context.Context, request *sdk.DeleteTaskPushConfigRequest) error {
	j, err := h.findForPush(ctx, request.TaskID)
	if err != nil {
		return err
	}
	return asRefusal(h.service.Jobs.RemoveReceiver(ctx, httpio.Connection(ctx), j, request.ID))
}

// RenderPost returns the body and the headers of a push notification. It has the task's status, and the client gets the rest.
func RenderPost(post job.Post) (body any, header http.Header) {
	j := &post.Job
	status := statusOf(j, service.ErrorText(j))
	header = http.Header{}
	if post.To.Credentials != "" {
		header.Set("Authorization", strings.TrimSpace(post.To.Scheme+" "+post.To.Credentials))
	}
	tokenHeader := "A2A-Notification-Token"
	body = sdk.StreamResponse{Event: &sdk.TaskStatusUpdateEvent{TaskID: sdk.TaskID(j.ID), ContextID: j.Conversation.ID, Status: status}}
	if isLegacy(post.To.Protocol) {
		tokenHeader = "X-A2A-Notification-Token"
		body = a2av0.FromV1Task(&sdk.Task{ID: sdk.TaskID(j.ID), ContextID: j.Conversation.ID, Status: status})
	}
	if post.To.Token != "" {
		header.Set(tokenHeader, post.To.Token)
	}
	return body, header
}
