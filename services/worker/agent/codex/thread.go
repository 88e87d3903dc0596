package codex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// thread is the conversation that the CLI has open.
type thread struct {
	conn       *jsonrpc.Conn
	id         string
	transcript transcript
	usage      threadUsage
	subagents  subagents
	launch     agent.Launch
}

// threadParams are the parameters of thread/start, thread/resume and thread/fork.
type threadParams struct {
	Dir            string         `json:"cwd"`
	ApprovalPolicy string         `json:"approvalPolicy"`
	Instruction    string         `json:"developerInstructions"`
	Provider       string         `json:"modelProvider"`
	Config         map[string]any `json:"config,omitempty"`
	// Ephemeral starts a thread that is not saved.
	Ephemeral bool `json:"ephemeral,omitempty"`

	// The rest is for resuming and forking. ExcludeTurns keeps the history out of the response.
	ThreadID     string `json:"threadId,omitempty"`
	ExcludeTurns bool   `json:"excludeTurns,omitempty"`
	Profile      string `json:"permissions,omitempty"`
}

// openedThread is the result of those three calls.
type openedThread struct {
	Thread struct {
		ID   string `json:"id"`
		Path string `json:"path"`
	} `json:"thread"`
}

// openThread starts a thread, or resumes launch.SessionID. The thread is read-only until configure
// is called. One that starts writable trusts its repository by itself, and then runs the MCP servers
// that the repository names.
func openThread(ctx context.Context, conn *jsonrpc.Conn, launch agent.Launch, user userConfig) (*thread, error) {
	provider := user.provider
	params := threadParams{
		Dir:            launch.Dir,
		ApprovalPolicy: "on-request",
		Instruction:    strings.TrimSpace(user.instructions() + "\n\n" + launch.Instruction),
		Provider:       cmp.Or(provider.name, "openai"),
	}
	if provider.definition != nil {
		// This goes through the pipe and not into config.toml, since a provider's definition may hold its key.
		params.Config = map[string]any{"model_providers." + provider.name: provider.definition}
	}

	t := &thread{conn: conn, launch: launch}
	var opened openedThread
	var err error
	if launch.SessionID == "" {
		t.usage.isKnown = true
		err = conn.Call(ctx, "thread/start", params, &opened, nil)
	} else {
		opened, err = t.resume(ctx, launch.SessionID, params)
	}
	if err != nil {
		return nil, err
	}
	t.id = opened.Thread.ID
	t.transcript = transcript{home: launch.Home, path: opened.Thread.Path}
	return t, nil
}

// resume opens a saved thread, with the parameters that would start a new one.
func (t *thread) resume(ctx context.Context, id string, start threadParams) (openedThread, error) {
	params := start
	params.ThreadID = id
	params.ExcludeTurns = true
	params.Profile = readProfile

	var opened openedThread
	err := t.call(ctx, "thread/resume", params, &opened)
	if err != nil && strings.Contains(err.Error(), "model provider") {
		// A thread keeps its provider, which changes when a login replaces a key. A fork takes the history to the new provider.
		err = t.call(ctx, "thread/fork", params, &opened)
	}
	if _, isRefusal := errors.AsType[*jsonrpc.Error](err); !isRefusal {
		return opened, err
	}

	// The CLI's error does not tell a lost conversation from an MCP server that is down or an expired
	// login. So the transcript is blamed only if a new thread can start.
	start.Ephemeral = true
	if startErr := t.conn.Call(ctx, "thread/start", start, nil, nil); startErr != nil {
		return openedThread{}, startErr
	}
	return openedThread{}, fmt.Errorf("%w: %w", agent.ErrNoSession, err)
}

// configure gives the thread the launch's workspace and permission, and a model.
func (t *thread) configure(ctx context.Context, choice modelChoice) error {
	params := struct {
		ThreadID string `json:"threadId"`
		Dir      string `json:"cwd"`
		modelChoice
		threadPermission
	}{t.id, t.launch.Dir, choice, permissionFor(t.launch)}
	return t.call(ctx, "thread/settings/update", params, nil)
}

// listModels returns the CLI's catalogue.
func (t *thread) listModels(ctx context.Context) ([]model, error) {
	var list struct {
		Data []model `json:"data"`
	}
	err := t.call(ctx, "model/list", map[string]bool{"includeHidden": true}, &list)
	return list.Data, err
}

// call makes a request outside a turn.
func (t *thread) call(ctx context.Context, method string, params, result any) error {
	return t.conn.Call(ctx, method, params, result, t.observe)
}

// isAnother reports whether a message with that ID is about a sub-agent's thread.
func (t *thread) isAnother(id string) bool { return id != "" && t.id != "" && id != t.id }

// observe takes a message that belongs to no turn of ours. A resumed thread repeats its last usage in one.
func (t *thread) observe(m *jsonrpc.Message) {
	if m.Method == "thread/tokenUsage/updated" {
		var params messageParams
		m.Decode(&params)
		if !t.isAnother(params.ThreadID) {
			t.usage.update(params.TokenUsage)
		}
	}
}
