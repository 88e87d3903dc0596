package api

import "encoding/json"

// Failure is the body of an HTTP response that is no success.
type Failure struct {
	Error string `json:"error"`
}

// WhoAmI is the answer of /whoami.
type WhoAmI struct {
	// Agent is null for a caller with several agents.
	Agent  *string  `json:"agent"`
	Agents []string `json:"agents"`
	Caller string   `json:"caller"`
}

// Ticket is the answer of /api/ticket.
type Ticket struct {
	// Listen is the gateway's SHIM_LISTEN.
	Listen string `json:"listen"`
	// Path opens the console and signs the browser in. It works once.
	Path string `json:"path"`
}

// OAuthClient is the answer of /oauth/client. It tells `agentshim login` how to reach the identity provider.
type OAuthClient struct {
	ClientID  string   `json:"clientId"`
	Audience  string   `json:"audience"`
	DeviceURL string   `json:"deviceUrl"`
	TokenURL  string   `json:"tokenUrl"`
	Scopes    []string `json:"scopes"`
}

// ToolResult is the answer of /api/tools/NAME. It has the form of MCP's result of a tool call.
type ToolResult struct {
	Meta *ToolMeta `json:"_meta,omitempty"`
	// Content has exactly one element.
	Content    []Content       `json:"content"`
	Structured json.RawMessage `json:"structuredContent,omitempty"`
	IsError    bool            `json:"isError,omitempty"`
}

// ToolMeta holds what a result's text has no place for.
type ToolMeta struct {
	// Joined marks the plain answer of a call that was a retry.
	Joined bool `json:"joined,omitempty"`
	// NextCursor continues list_jobs.
	NextCursor string `json:"nextCursor,omitempty"`
}

// The types of Content.
const (
	ContentText     = "text"
	ContentImage    = "image"
	ContentResource = "resource"
)

// Content is a text, an image (MIMEType and Data) or another binary file (Resource).
type Content struct {
	Type     string    `json:"type"`
	Text     string    `json:"text,omitempty"`
	MIMEType string    `json:"mimeType,omitempty"`
	Data     []byte    `json:"data,omitempty"`
	Resource *Resource `json:"resource,omitempty"`
}

// Resource is a binary file that is no image.
type Resource struct {
	URI      string `json:"uri"`
	MIMEType string `json:"mimeType"`
	Blob     []byte `json:"blob"`
}

// NativeSessionHeader names the agent whose own CLI has a session, on the client's machine, with the ID that the call gives as
// context_id. The gateway then refuses to begin an empty conversation under that ID.
const NativeSessionHeader = "Agentshim-Native-Session"

// BehindHeader is set on the answer of /api/export if the archive is out of date, and holds ExportBehind.
const BehindHeader = "Agentshim-Behind"

// ExportBehind is what an export that is out of date says of itself.
const ExportBehind = "This export is out of date: the last turn could not be saved, so its changes are missing. " +
	"That job's error says why, and read_job has its diff."
