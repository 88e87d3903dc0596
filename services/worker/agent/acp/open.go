package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// Open starts a conversation in a running agent, or loads launch.SessionID if that is set.
// If the agent cannot load it, the error wraps agent.ErrNoSession.
func Open(ctx context.Context, process agent.Process, launch agent.Launch, options Options) (*Session, error) {
	s := &Session{
		id:      sdk.SessionId(launch.SessionID),
		conn:    &jsonrpc.Conn{Process: process},
		launch:  launch,
		options: options,
	}
	about, err := initialize(ctx, s.conn)
	if err != nil {
		return nil, err
	}
	s.version = about.AgentInfo.Version
	s.takesImages = about.AgentCapabilities.Prompt.Image
	resuming := launch.SessionID != ""
	if resuming && !about.AgentCapabilities.LoadSession {
		return nil, fmt.Errorf("%w: it has no session/load", agent.ErrNoSession)
	}
	if options.AuthMethod != "" {
		request := sdk.AuthenticateRequest{MethodId: sdk.AuthMethodId(options.AuthMethod)}
		if err := s.conn.Call(ctx, sdk.AgentMethodAuthenticate, request, nil, nil); err != nil {
			return nil, job.AsError(err, job.AuthError)
		}
	}
	if resuming {
		s.model, err = s.load(ctx)
	} else {
		s.id, s.model, err = s.create(ctx)
	}
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	switch {
	case refused && refusal.Code == codeAuthRequired:
		return nil, job.Errorf(job.AuthError, "%v", refusal)
	case refused && resuming:
		return nil, fmt.Errorf("%w: %w", agent.ErrNoSession, err)
	case err != nil:
		return nil, err
	}
	s.defaultModel = s.model
	return s, nil
}

// initializeResponse holds the fields of an sdk.InitializeResponse that we read.
// The SDK's type would refuse an agent over a field that we do not need, such as a protocol version that is a string.
type initializeResponse struct {
	AgentCapabilities struct {
		LoadSession bool `json:"loadSession"`
		Prompt      struct {
			Image bool `json:"image"`
		} `json:"promptCapabilities"`
	} `json:"agentCapabilities"`
	AgentInfo struct {
		Version string `json:"version"`
	} `json:"agentInfo"`
}

// initialize offers no capabilities. It does not use sdk.InitializeRequest, which always sends an
// "fs" object: even an empty one makes Gemini CLI swap its file access for one that goes through ACP.
func initialize(ctx context.Context, conn *jsonrpc.Conn) (initializeResponse, error) {
	request := map[string]any{"protocolVersion": sdk.ProtocolVersionNumber, "clientCapabilities": struct{}{}}
	var response initializeResponse
	err := conn.Call(ctx, sdk.AgentMethodInitialize, request, &response, nil)
	return response, err
}

// create starts a new conversation.
func (s *Session) create(ctx context.Context) (id sdk.SessionId, model string, err error) {
	request := sdk.NewSessionRequest{Cwd: s.launch.Dir, McpServers: mcpServers(s.options.MCPServers)}
	var result json.RawMessage
	if err := s.conn.Call(ctx, sdk.AgentMethodSessionNew, request, &result, nil); err != nil {
		return "", "", err
	}
	var response sdk.NewSessionResponse
	if err := json.Unmarshal(result, &response); err != nil {
		return "", "", err
	}
	return response.SessionId, currentModel(result), nil
}

// load resumes the conversation, and returns once the agent has replayed its whole history.
func (s *Session) load(ctx context.Context) (model string, err error) {
	var history replay
	if s.options.BeforeLoad != nil {
		history.lastMessage, err = s.options.BeforeLoad(s.version)
		if err != nil {
			return "", err
		}
	}
	request := sdk.LoadSessionRequest{SessionId: s.id, Cwd: s.launch.Dir, McpServers: mcpServers(s.options.MCPServers)}
	var result json.RawMessage
	if err := s.conn.Call(ctx, sdk.AgentMethodSessionLoad, request, &result, history.observe); err != nil {
		return "", err
	}
	// Some agents start afresh when they cannot find the conversation, and do not say so.
	if !history.seen && history.lastMessage == "" {
		return "", fmt.Errorf("%w: it loaded an empty one", agent.ErrNoSession)
	}
	for !history.seen {
		message, err := s.conn.Next(ctx)
		if err != nil {
			return "", err
		}
		history.observe(message)
	}
	return currentModel(result), nil
}

// replay watches the history that an agent sends as it loads a conversation.
type replay struct {
	// lastMessage is the user message to wait for. If it is empty, any prompt will do.
	lastMessage string
	seen        bool
}

func (r *replay) observe(message *jsonrpc.Message) {
	if r.seen {
		return
	}
	update := decodeUpdate(message)
	if update.Type != updateUserMessage {
		return
	}
	text := update.text()
	isPrompt := !strings.HasPrefix(text, SessionContextTag)
	r.seen = isPrompt && (r.lastMessage == "" || text == r.lastMessage)
}

func mcpServers(servers []agent.MCPServer) []sdk.McpServer {
	converted := []sdk.McpServer{}
	for _, server := range servers {
		converted = append(converted, mcpServer(server))
	}
	return converted
}

func mcpServer(server agent.MCPServer) sdk.McpServer {
	if server.IsRemote() {
		headers := []sdk.HttpHeader{}
		for _, name := range slices.Sorted(maps.Keys(server.Headers)) {
			headers = append(headers, sdk.HttpHeader{Name: name, Value: server.Headers[name]})
		}
		return sdk.McpServer{Http: &sdk.McpServerHttpInline{Name: server.Name, Url: server.URL, Headers: headers}}
	}
	env := []sdk.EnvVariable{}
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		env = append(env, sdk.EnvVariable{Name: name, Value: server.Env[name]})
	}
	return sdk.McpServer{Stdio: &sdk.McpServerStdio{Name: server.Name, Command: server.Program, Args: server.Args, Env: env}}
}
