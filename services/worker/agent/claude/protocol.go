package claude

import (
	"cmp"
	"encoding/json"
)

// message holds the fields that we read from any line of the CLI's output. It is one flat struct,
// so that a line is decoded once, whatever its Type.
type message struct {
	Type    string `json:"type"`
	Subtype string `json:"subtype"`
	// SessionID is the CLI's name for the conversation.
	SessionID string `json:"session_id"`
	// Subagent is set on the messages of a subagent, to the ID of the tool call that started it.
	Subagent string `json:"parent_tool_use_id"`
	// Error is a short name for a failure of the API. It comes on "api_retry", and on the assistant
	// message that stands for a failure.
	Error string `json:"error"`
	// PlanLimit comes on "rate_limit_event".
	PlanLimit planLimit `json:"rate_limit_info"`

	systemFields
	contentFields
	controlFields
	resultFields

	line []byte
	// cut says that the line was too long, and its strings were shortened.
	cut bool
}

// systemFields come on "system" and "tool_progress" messages.
type systemFields struct {
	// Model comes on "init".
	Model string `json:"model"`
	// Notice is a text for the user.
	Notice string `json:"content"`
	// CompactResult comes on the "status" that ends a compaction.
	CompactResult string `json:"compact_result"`
	// FallbackModel and Restriction each say that another model takes over. If Scope is "local", it does so only for a subagent.
	FallbackModel string    `json:"fallback_model"`
	Restriction   *struct{} `json:"model_restriction"`
	Scope         string    `json:"scope"`
	// Halts says that a hook has ended the turn.
	Halts bool `json:"prevent_continuation"`

	// The main agent's retry comes on "api_retry", and SubagentRetry on "tool_progress".
	// SubagentType without a SubagentRetry says that the subagent's retries are over.
	retry
	SubagentRetry *retry `json:"subagent_retry"`
	SubagentType  string `json:"subagent_type"`
}

// contentFields come on "stream_event", "assistant" and "user" messages.
type contentFields struct {
	Event streamEvent `json:"event"`
	// Message has one block of a response, since each comes in a line of its own, or else a prompt or a tool's result.
	Message response `json:"message"`
	// ToolReport comes with a tool's result. If the tool was a subagent, it has the usage of that agent's last response.
	ToolReport struct {
		Subagent string   `json:"agentId"`
		Usage    apiUsage `json:"usage"`
		commandReport
	} `json:"tool_use_result"`
	// Synthetic marks a prompt that the CLI has written.
	Synthetic bool `json:"isSynthetic"`
}

// controlFields come on "control_request" and "control_response" messages.
type controlFields struct {
	RequestID string `json:"request_id"`
	Request   struct {
		Subtype string `json:"subtype"`
		toolUse
	} `json:"request"`
	Response struct {
		Subtype   string `json:"subtype"`
		RequestID string `json:"request_id"`
		Error     string `json:"error"`
		// Usage answers "get_usage". The cost is that of all the process's turns.
		Usage struct {
			Session struct {
				CostUSD *float64 `json:"total_cost_usd"`
			} `json:"session"`
		} `json:"response"`
	} `json:"response"`
}

// resultFields come on the "result" message, which ends a turn.
type resultFields struct {
	PromptID       string                `json:"user_message_uuid"`
	PromptIDs      []string              `json:"user_message_uuids"`
	Result         string                `json:"result"`
	Structured     json.RawMessage       `json:"structured_output"`
	IsError        bool                  `json:"is_error"`
	Errors         []string              `json:"errors"`
	Status         int                   `json:"api_error_status"`
	StopReason     string                `json:"stop_reason"`
	TerminalReason string                `json:"terminal_reason"`
	Denials        []toolUse             `json:"permission_denials"`
	Usage          map[string]modelUsage `json:"model_usage_since_last_result"`
}

// streamEvent is an event of the Messages API, which the CLI passes on as it came.
type streamEvent struct {
	Type    string   `json:"type"`
	Message response `json:"message"`
	Usage   apiUsage `json:"usage"`
	Delta   struct {
		Text       string `json:"text"`
		Thinking   string `json:"thinking"`
		StopReason string `json:"stop_reason"`
	} `json:"delta"`
}

// response is a message of the Messages API.
type response struct {
	ID         string   `json:"id"`
	Model      string   `json:"model"`
	Content    []block  `json:"content"`
	StopReason string   `json:"stop_reason"`
	Usage      apiUsage `json:"usage"`
}

// syntheticModel is the model of an assistant message that the CLI has written.
const syntheticModel = "<synthetic>"

// block is a piece of a message's content: text, a thought, a tool call or a tool's result.
type block struct {
	Type    string    `json:"type"`
	Text    string    `json:"text"`
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Input   toolInput `json:"input"`
	UseID   string    `json:"tool_use_id"`
	IsError bool      `json:"is_error"`
	// Result is a tool's, if that is a plain text.
	Result string `json:"content"`
}

// toolUse is a tool call in a request for permission, where it has an Input, or in a result's denials, where it has a DeniedInput.
type toolUse struct {
	Tool        string    `json:"tool_name"`
	ID          string    `json:"tool_use_id"`
	Input       toolInput `json:"input"`
	DeniedInput toolInput `json:"tool_input"`
}

// toolInput has the arguments, of any tool, that tell people what a call is about.
type toolInput struct {
	Command     string `json:"command"`
	FilePath    string `json:"file_path"`
	Notebook    string `json:"notebook_path"`
	Path        string `json:"path"`
	Pattern     string `json:"pattern"`
	URL         string `json:"url"`
	Query       string `json:"query"`
	Description string `json:"description"`
	Skill       string `json:"skill"`
	SkillArgs   string `json:"args"`
	// Hooked is the input of the tool that a hook is called for. The hook's own input stands in the place of a tool's.
	Hooked struct {
		FilePath string `json:"file_path"`
	} `json:"tool_input"`
}

func (i toolInput) subject() string {
	return cmp.Or(i.Command, i.FilePath, i.Notebook, i.Pattern, i.URL, i.Query, i.Description, i.Skill)
}
