package codex

import (
	"cmp"
	"strings"
)

// params holds the fields that we read from any of the CLI's messages.
type params struct {
	TurnID  string `json:"turnId"`
	ItemID  string `json:"itemId"`
	Delta   string `json:"delta"`
	Command string `json:"command"`
	Reason  string `json:"reason"`
	Item    item   `json:"item"`
	Turn    struct {
		ID     string    `json:"id"`
		Status string    `json:"status"`
		Error  turnError `json:"error"`
	} `json:"turn"`
	TokenUsage tokenUsage `json:"tokenUsage"`
	FromModel  string     `json:"fromModel"`
	ToModel    string     `json:"toModel"`
	Error      turnError  `json:"error"`
	WillRetry  bool       `json:"willRetry"`
}

type item struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Status   string `json:"status"`
	Text     string `json:"text"`
	Phase    string `json:"phase"`
	Delivery string `json:"delivery"`
	Command  string `json:"command"`
	Tool     string `json:"tool"`
	Query    string `json:"query"`
	Path     string `json:"path"`
	Changes  []struct {
		Path string `json:"path"`
	} `json:"changes"`
}

// toolName is empty for an item that is no tool call.
func (i item) toolName() string {
	return map[string]string{
		"commandExecution": "shell", "fileChange": "apply_patch", "webSearch": "web_search",
		"imageView": "view_image", "mcpToolCall": i.Tool, "dynamicToolCall": i.Tool,
	}[i.Type]
}

func (i item) subject() string {
	paths := make([]string, len(i.Changes))
	for n, change := range i.Changes {
		paths[n] = change.Path
	}
	return cmp.Or(i.Command, i.Query, i.Path, strings.Join(paths, ", "))
}
