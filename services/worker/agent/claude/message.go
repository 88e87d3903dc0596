package claude

import (
	"cmp"
	"encoding/json"
)

// message holds the fields that we read from any line of the CLI's output.
type message struct {
	Type    string `json:"type"`
	Subtype string `json:"subtype"`
	// Subagent is set on the messages of a subagent.
	Subagent string `json:"parent_tool_use_id"`
	// Model is on "init".
	Model string `json:"model"`

	// Event is the API's own, on "stream_event". Only the main agent's are passed on.
	Event struct {
		Type    string   `json:"type"`
		Message response `json:"message"`
		Usage   apiUsage `json:"usage"`
		Delta   struct {
			Text       string `json:"text"`
			Thinking   string `json:"thinking"`
			StopReason string `json:"stop_reason"`
		} `json:"delta"`
	} `json:"event"`
	// Message is on "assistant" and "user". Each block of a response comes in a line of its own.
	Message response `json:"message"`
	// ToolReport comes with a tool's result. A subagent's has the usage of its last response.
	ToolReport struct {
		Subagent string   `json:"agentId"`
		Usage    apiUsage `json:"usage"`
	} `json:"tool_use_result"`
	// Synthetic marks a prompt that the CLI has written.
	Synthetic bool `json:"isSynthetic"`

	RequestID string `json:"request_id"`
	Request   struct {
		Subtype string `json:"subtype"`
		toolUse
	} `json:"request"`
	Response struct {
		Subtype   string `json:"subtype"`
		RequestID string `json:"request_id"`
		Error     string `json:"error"`
	} `json:"response"`

	// Error is a short code, on "api_retry" or on the assistant message that stands for a failure.
	Error string `json:"error"`
	retry
	// SubagentRetry is on "tool_progress", and SubagentType without it says that the retrying is over.
	SubagentRetry *retry `json:"subagent_retry"`
	SubagentType  string `json:"subagent_type"`

	// CompactResult is on the "status" that ends a compaction.
	CompactResult string `json:"compact_result"`
	// Notice is the text of a "system" message.
	Notice string `json:"content"`
	// FallbackModel and Restriction say that another model takes over. With the Scope "local", that is for a subagent alone.
	FallbackModel string    `json:"fallback_model"`
	Scope         string    `json:"scope"`
	Restriction   *struct{} `json:"model_restriction"`
	// Halts says that a hook has ended the turn.
	Halts bool `json:"prevent_continuation"`

	// The rest is on "result".
	PromptID       string                `json:"user_message_uuid"`
	Result         string                `json:"result"`
	IsError        bool                  `json:"is_error"`
	Structured     json.RawMessage       `json:"structured_output"`
	Errors         []string              `json:"errors"`
	Status         int                   `json:"api_error_status"`
	StopReason     string                `json:"stop_reason"`
	TerminalReason string                `json:"terminal_reason"`
	Denials        []toolUse             `json:"permission_denials"`
	Usage          map[string]modelUsage `json:"model_usage_since_last_result"`

	// cut says that the line was too long, and its strings were shortened.
	cut bool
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

type block struct {
	Type    string    `json:"type"`
	Text    string    `json:"text"`
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Input   toolInput `json:"input"`
	UseID   string    `json:"tool_use_id"`
	IsError bool      `json:"is_error"`
}

// toolUse is a tool call in a permission request, which calls its input "input", or in a denial.
type toolUse struct {
	Tool        string    `json:"tool_name"`
	ID          string    `json:"tool_use_id"`
	Input       toolInput `json:"input"`
	DeniedInput toolInput `json:"tool_input"`
}

type toolInput struct {
	Command     string `json:"command"`
	FilePath    string `json:"file_path"`
	Pattern     string `json:"pattern"`
	URL         string `json:"url"`
	Query       string `json:"query"`
	Description string `json:"description"`
}

func (i toolInput) subject() string {
	return cmp.Or(i.Command, i.FilePath, i.Pattern, i.URL, i.Query, i.Description)
}
