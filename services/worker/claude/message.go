package claude

import (
	"cmp"
	"encoding/json"

	"github.com/agentshim/agentshim/pkg/job"
)

// message holds the fields that we read from any line of the CLI's output.
type message struct {
	Type    string `json:"type"`
	Subtype string `json:"subtype"`
	// Subagent is set on the messages of a subagent.
	Subagent string `json:"parent_tool_use_id"`
	// Model is on "init".
	Model string `json:"model"`
	// Error is a short code, on a retry or on the assistant message that stands for a failure.
	Error string `json:"error"`

	Event struct {
		Type  string `json:"type"`
		Delta struct {
			Text     string `json:"text"`
			Thinking string `json:"thinking"`
		} `json:"delta"`
	} `json:"event"`
	Message struct {
		Content []block `json:"content"`
	} `json:"message"`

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

	RetryStatus  int     `json:"error_status"`
	RetryDelayMS float64 `json:"retry_delay_ms"`

	// The rest is on "result".
	PromptID   string                `json:"user_message_uuid"`
	Result     string                `json:"result"`
	IsError    bool                  `json:"is_error"`
	Structured json.RawMessage       `json:"structured_output"`
	Errors     []string              `json:"errors"`
	Status     int                   `json:"api_error_status"`
	StopReason string                `json:"stop_reason"`
	Denials    []toolUse             `json:"permission_denials"`
	Usage      map[string]modelUsage `json:"model_usage_since_last_result"`

	cut bool
}

type block struct {
	Type    string    `json:"type"`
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

type modelUsage struct {
	Input      int64   `json:"inputTokens"`
	Output     int64   `json:"outputTokens"`
	CacheRead  int64   `json:"cacheReadInputTokens"`
	CacheWrite int64   `json:"cacheCreationInputTokens"`
	CostUSD    float64 `json:"costUSD"`
}

// usage adds the cached tokens, which Anthropic's input count leaves out.
func (m *message) usage() (total job.Usage) {
	for _, u := range m.Usage {
		total.Add(job.Usage{InputTokens: u.Input + u.CacheRead + u.CacheWrite, CachedTokens: u.CacheRead, OutputTokens: u.Output, CostUSD: u.CostUSD})
	}
	return total
}
