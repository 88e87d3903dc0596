package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func a2aVersion(r *http.Request) string {
	return cmp.Or(r.Header.Get(a2a.SvcParamVersion), r.URL.Query().Get(a2a.SvcParamVersion))
}

// A request that names no version is of 0.3, as the specification has it.
func isOldA2A(r *http.Request) bool {
	return a2aVersion(r) == "" || strings.HasPrefix(a2aVersion(r), string(a2av0.Version))
}

// a2aHandler serves /agents/NAME/ in JSON-RPC, and what lies below it in REST.
func (g *Gateway) a2aHandler() http.Handler {
	tasks := &a2asrv.InterceptedHandler{Handler: a2aFront{g}, Logger: slog.New(slog.DiscardHandler)} // it would log prompts
	keepAlive := a2asrv.WithTransportKeepAlive(5 * time.Second)
	rpc := a2asrv.NewJSONRPCHandler(tasks, keepAlive)
	oldRPC := a2av0.NewJSONRPCHandler(tasks, keepAlive)
	rest := a2asrv.NewRESTHandler(tasks, keepAlive)
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := connectionFrom(r.Context())
		agent := r.PathValue("agent")
		switch {
		case !slices.Contains(conn.settings.Agents(), agent):
			writeError(w, http.StatusNotFound, "no such agent: use one of "+strings.Join(conn.settings.Agents(), ", "))
			return
		case !conn.caller.MayUse(agent):
			writeError(w, http.StatusForbidden, string(job.ForbiddenAgent))
			return
		case r.ContentLength != 0 && !strings.Contains(strings.ToLower(cmp.Or(r.Header.Get("Content-Type"), "json")), "json"):
			w.WriteHeader(http.StatusUnsupportedMediaType)
			_, _ = io.WriteString(w, "send Content-Type: application/json\n")
			return
		}
		conn.caller = new(*conn.caller)
		conn.caller.Agents = []string{agent}
		ctx, span := startRequestSpan(r, "a2a "+agent)
		defer span.End()
		r = r.Clone(ctx)
		r.Header.Set(a2a.SvcParamVersion, a2aVersion(r))
		r.Header.Set("Accept", "application/json") // so that a stream which cannot begin is a plain error
		w.Header().Set("X-Accel-Buffering", "no")
		switch prefix := "/agents/" + agent; {
		case strings.TrimSuffix(r.URL.Path, "/") != prefix:
			http.StripPrefix(prefix, rest).ServeHTTP(w, r)
		case isOldA2A(r):
			oldRPC.ServeHTTP(w, r)
		default:
			rpc.ServeHTTP(w, r)
		}
	}), int64(g.settings.MaxBodyBytes))
}

// a2aFront implements a2asrv.RequestHandler for the one agent of the connection's caller. A task is a job.
type a2aFront struct{ *Gateway }

func (f a2aFront) find(ctx context.Context, id a2a.TaskID) (*call, *job.Job, error) {
	c := &call{connection: connectionFrom(ctx)}
	if id == "" {
		return nil, nil, a2a.NewError(a2a.ErrInvalidParams, "id is missing")
	}
	j, err := f.findJob(ctx, c.connection, string(id))
	if errors.Is(err, broker.ErrNotFound) {
		err = a2a.ErrTaskNotFound
	}
	return c, j, err
}

func (f a2aFront) GetTask(ctx context.Context, request *a2a.GetTaskRequest) (*a2a.Task, error) {
	c, j, err := f.find(ctx, request.ID)
	if err != nil {
		return nil, err
	}
	return f.task(ctx, c.connection, j, request.HistoryLength, true)
}

func (f a2aFront) CancelTask(ctx context.Context, request *a2a.CancelTaskRequest) (*a2a.Task, error) {
	c, j, err := f.find(ctx, request.ID)
	if err == nil && (!j.State.Final() || stateOf(j) == a2a.TaskStateCanceled) {
		j, err = f.kill(ctx, c, j, "SIGTERM")
	}
	switch {
	case err != nil:
		return nil, err
	case j.State.Final() && stateOf(j) != a2a.TaskStateCanceled:
		return nil, a2a.ErrTaskNotCancelable
	}
	return f.task(ctx, c.connection, j, nil, true)
}

func (f a2aFront) SendMessage(ctx context.Context, request *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	c, j, err := f.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	options := cmp.Or(request.Config, &a2a.SendMessageConfig{})
	if !options.ReturnImmediately {
		waiting, cancel := f.waiting(ctx, c.connection, c.defaults.WaitS)
		defer cancel()
		j = f.await(waiting, c, j, false)
	}
	return f.task(ctx, c.connection, j, options.HistoryLength, true)
}

// begin takes a message as send_message would, with that tool's other arguments from its metadata.
func (f a2aFront) begin(ctx context.Context, request *a2a.SendMessageRequest) (*call, *job.Job, error) {
	message := request.Message
	conn := connectionFrom(ctx)
	switch {
	case message == nil || message.ID == "" || len(message.Parts) == 0 || message.Role != a2a.MessageRoleUser:
		return nil, nil, a2a.NewError(a2a.ErrInvalidParams, "a message needs a messageId, the user's role and at least one part")
	case request.Config != nil && request.Config.PushConfig != nil:
		return nil, nil, a2a.ErrPushNotificationNotSupported
	case message.TaskID != "":
		_, _, err := f.find(ctx, message.TaskID)
		return nil, nil, cmp.Or(err, error(a2a.NewError(a2a.ErrUnsupportedOperation, "a task is one turn: send the next message with its contextId alone")))
	}
	prompt, err := promptOf(message)
	if err != nil {
		return nil, nil, err
	}
	args := map[string]any{}
	agent := conn.caller.Agents[0]
	maps.Copy(args, request.Metadata)
	maps.Copy(args, message.Metadata)
	maps.Copy(args, map[string]any{"agent": agent, "text": prompt, "context_id": message.ContextID})
	args["request_id"] = requestIDOf(message.ID, args)
	c := &call{connection: conn, tool: f.toolsetFor(conn).byName["send_message"]}
	if c.arguments, err = json.Marshal(args); c.tool == nil || err != nil {
		return nil, nil, a2a.ErrInvalidRequest
	}
	var j *job.Job
	turn, err := f.readMessage(ctx, c)
	if err == nil {
		waiting, cancel := f.waiting(ctx, conn, nil)
		defer cancel()
		j, _, err = f.start(waiting, conn, turn)
	}
	switch {
	case err != nil:
		return nil, nil, a2a.NewError(a2a.ErrInvalidParams, strings.ReplaceAll(err.Error(), "request_id", "messageId"))
	case j.ID == "": // it was refused, so there is no task to look up
		return nil, nil, a2a.NewError(a2a.ErrServerError, j.Result.Error.Error())
	}
	return c, j, nil
}

// requestIDOf makes a message that is sent again run once. Another message under the same ID is no
// repeat: some clients number theirs anew in each conversation.
func requestIDOf(messageID string, args map[string]any) string {
	encoded, _ := json.Marshal(args) // they came as JSON
	return fmt.Sprintf("a2a/%.8x/%s", sha256.Sum256(encoded), messageID)
}

var beforeMessageID = regexp.MustCompile(`^a2a/[0-9a-f]{16}/`)

func promptOf(message *a2a.Message) (string, error) {
	texts := make([]string, len(message.Parts))
	for i, part := range message.Parts {
		switch content := cmp.Or(part, &a2a.Part{}).Content.(type) {
		case a2a.Text:
			texts[i] = string(content)
		case a2a.Data:
			encoded, _ := json.Marshal(content.Value) // it came as JSON
			texts[i] = string(encoded)
		default:
			return "", a2a.NewError(a2a.ErrUnsupportedContentType, "only text and data parts are taken: put files in a repo")
		}
	}
	return strings.Join(texts, "\n\n"), nil
}

// No card offers the rest.

func (a2aFront) GetTaskPushConfig(context.Context, *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (a2aFront) ListTaskPushConfigs(context.Context, *a2a.ListTaskPushConfigRequest) (*a2a.ListTaskPushConfigResponse, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (a2aFront) CreateTaskPushConfig(context.Context, *a2a.PushConfig) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (a2aFront) DeleteTaskPushConfig(context.Context, *a2a.DeleteTaskPushConfigRequest) error {
	return a2a.ErrPushNotificationNotSupported
}

func (a2aFront) GetExtendedAgentCard(context.Context, *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	return nil, a2a.ErrUnsupportedOperation
}
