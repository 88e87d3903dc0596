package codex

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// turnParams are the parameters of turn/start.
type turnParams struct {
	ThreadID string          `json:"threadId"`
	Input    []inputItem     `json:"input"`
	Schema   json.RawMessage `json:"outputSchema,omitempty"`
	// modelChoice is nil to keep the thread's.
	*modelChoice
}

// inputItem is a piece of a user's message.
type inputItem struct {
	Type string `json:"type"`
	Text string `json:"text,omitempty"`
	URL  string `json:"url,omitempty"`
}

// promptInput turns a prompt into the input of a turn. Its texts are joined into one item.
func promptInput(prompt job.Prompt) []inputItem {
	items := []inputItem{{Type: "text", Text: prompt.Text()}}
	for _, image := range prompt.Only(job.ImagePart) {
		items = append(items, inputItem{Type: "image", URL: "data:" + image.MediaType + ";base64," + image.Base64()})
	}
	return items
}

// messageParams holds the parameters that we read from any of the CLI's notifications and requests.
type messageParams struct {
	ThreadID string `json:"threadId"`
	TurnID   string `json:"turnId"`
	// Turn comes in place of TurnID when a turn starts and when it ends.
	Turn struct {
		ID     string    `json:"id"`
		Status string    `json:"status"`
		Error  turnError `json:"error"`
	} `json:"turn"`

	// Item comes when an item starts and when it ends. Between the two, ItemID names it.
	Item   item   `json:"item"`
	ItemID string `json:"itemId"`
	Delta  string `json:"delta"`
	// These come in a request for approval. Network is set if that is for a host, and not for the command.
	Command string    `json:"command"`
	Dir     string    `json:"cwd"`
	Network *struct{} `json:"networkApprovalContext"`
	Reason  string    `json:"reason"`

	TokenUsage tokenUsage `json:"tokenUsage"`
	// PlanLimits comes on "account/rateLimits/updated".
	PlanLimits planLimits `json:"rateLimits"`
	// FromModel and ToModel come on "model/rerouted".
	FromModel string `json:"fromModel"`
	ToModel   string `json:"toModel"`
	// Error and WillRetry come on "error".
	Error     turnError `json:"error"`
	WillRetry bool      `json:"willRetry"`
}

// item is one step of a turn, such as a message, a thought or a tool call.
type item struct {
	ID     string `json:"id"`
	Type   string `json:"type"`
	Status string `json:"status"`

	// These are a message's.
	Text     string `json:"text"`
	Phase    string `json:"phase"`
	Delivery string `json:"delivery"`

	// These are a tool call's.
	Tool    string       `json:"tool"`
	Command string       `json:"command"`
	Query   string       `json:"query"`
	Path    string       `json:"path"`
	Changes []fileChange `json:"changes"`

	// These are a finished command's.
	ExitCode *int   `json:"exitCode"`
	Output   string `json:"aggregatedOutput"`
}

// fileChange is one file of a patch. Diff is the whole content of a file that is added or deleted.
type fileChange struct {
	Path string `json:"path"`
	Diff string `json:"diff"`
	Kind struct {
		Type    string `json:"type"`
		MovesTo string `json:"move_path"`
	} `json:"kind"`
}

// toolName returns "" for an item that is not a tool call.
func (i item) toolName() string {
	switch i.Type {
	case "commandExecution":
		return "shell"
	case "fileChange":
		return "apply_patch"
	case "webSearch":
		return "web_search"
	case "imageView":
		return "view_image"
	case "mcpToolCall", "dynamicToolCall":
		return i.Tool
	}
	return ""
}

// subject tells people what a tool call is about.
func (i item) subject() string {
	paths := make([]string, len(i.Changes))
	for n, change := range i.Changes {
		paths[n] = change.Path
	}
	return cmp.Or(i.Command, i.Query, i.Path, strings.Join(paths, ", "))
}
