package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// anthropic is the Messages API, which Claude Code uses. It adds these directives, which modify the step that follows them:
//
//	[[stop REASON]]       always end with this stop reason, such as pause_turn or refusal
//	[[stop REASON TEXT]]  for one request, send this text and end with that reason
//	[[overload TEXT]]     for one request, send this text and then an error event
//	[[invalid MESSAGE]]   always respond with a 400 that says this
//	[[retired MODEL]]     respond with a 404 to requests for this model
//	[[full]]              report so many input tokens that the CLI compacts the conversation
//	[[plan]]              make a 429 that states a wait say that a subscription's window is used up until then
type anthropic struct{}

const (
	cacheWriteTokens = 10
	// fullContextTokens is just under the largest context window.
	fullContextTokens = 990_000
	maxRequestBytes   = 32 << 20
	// claudeCompactionPrompt starts the prompt with which Claude Code asks for a summary of the conversation.
	claudeCompactionPrompt = "CRITICAL: Respond with TEXT ONLY"
)

// outputConfig holds the reasoning effort, which a request can set both at its top and in a message.
type outputConfig struct {
	Config struct {
		Effort string `json:"effort"`
	} `json:"output_config"`
}

// addedByClaude matches more messages that Claude Code sends in the user's role, besides those of addedByCLI.
var addedByClaude = regexp.MustCompile(`^\s*(<local-command-|<command-name>|\[Image: ` +
	`|Your response above was cut off|\[Your previous response had no)`)

func (anthropic) parse(r *http.Request, body []byte) (*Request, error) {
	var in struct {
		outputConfig
		Model    string `json:"model"`
		Stream   bool   `json:"stream"`
		Messages []struct {
			outputConfig
			Role    string  `json:"role"`
			Content content `json:"content"`
		} `json:"messages"`
	}
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	request := &Request{
		Vendor:     "anthropic",
		Model:      in.Model,
		Effort:     in.Config.Effort,
		Key:        apiKey(r, "X-Api-Key"),
		unstreamed: !in.Stream,
	}
	for _, message := range in.Messages {
		request.Effort = cmp.Or(message.Config.Effort, request.Effort)
		if message.Role != "assistant" {
			addClaudeMessage(request, message.Role, message.Content)
		}
	}
	return request, nil
}

// claudeSteer matches how Claude Code words a message that came in mid-turn, in the user's role or in the system's.
var claudeSteer = regexp.MustCompile(`(?s)The user sent a new message while you were working:\n(.*?)\n\nThis is how Claude Code`)

func addClaudeMessage(request *Request, role string, blocks content) {
	request.addImages(blocks)
	for _, b := range blocks {
		if b.Type == "tool_result" {
			request.addResult(b.Content.text())
		}
		steers := claudeSteer.FindAllStringSubmatch(b.Text+b.Content.text(), -1)
		for _, steer := range steers {
			request.addPrompt(steer[1])
		}
		if len(steers) == 0 && role == "user" && !addedByClaude.MatchString(b.Text) {
			request.addPrompt(b.Text)
		}
	}
}

// serveSide serves the endpoint that counts tokens.
func (anthropic) serveSide(w http.ResponseWriter, r *http.Request, body []byte) bool {
	if !strings.HasSuffix(r.URL.Path, "/messages/count_tokens") {
		return false
	}
	writeJSON(w, http.StatusOK, object{"input_tokens": len(body) / BytesPerToken})
	return true
}

func (anthropic) adjust(request *Request, reply Reply, header http.Header) Reply {
	if retired, _ := reply.option("retired"); retired != "" && retired == request.Model {
		reply.Status = http.StatusNotFound
	}
	if reply.hasOption("invalid") {
		reply.Status = http.StatusBadRequest
	}
	if message := historyError(request.Body); message != "" {
		reply = Reply{Status: http.StatusBadRequest, directives: []Directive{{Verb: "invalid", Rest: message}}}
	}
	if len(request.Body) > maxRequestBytes {
		reply = Reply{Status: http.StatusRequestEntityTooLarge}
	}
	if strings.HasPrefix(request.Prompt(), claudeCompactionPrompt) {
		reply.setText(claudeSummary(request))
	}
	if wait, ok := reply.planWait(); ok {
		setClaudePlanHeaders(header, wait)
	} else {
		setClaudeHeaders(header, reply.Status)
	}
	return reply
}

func setClaudeHeaders(header http.Header, status int) {
	header.Set("Request-Id", newID("req_"))
	if status != 0 {
		isTransient := status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
		header.Set("X-Should-Retry", fmt.Sprint(isTransient))
	}
	if status == http.StatusTooManyRequests {
		header.Set("Anthropic-Ratelimit-Input-Tokens-Limit", "30000")
		header.Set("Anthropic-Ratelimit-Input-Tokens-Remaining", "0")
	}
}

// claudeSummary answers the request with which the CLI compacts a conversation.
// The summary repeats the notes, so that [[recall]] still finds them afterwards.
func claudeSummary(request *Request) string {
	summary := "<summary>The user made requests."
	for _, note := range notesIn(request.Prompts) {
		summary += " [[note " + note + "]]"
	}
	return summary + "</summary>"
}

func (anthropic) writeReply(out *stream, request *Request, reply Reply) {
	response := newClaudeResponse(request, reply)
	if request.unstreamed {
		response.writeUnstreamed(out.w)
	} else {
		response.writeStream(out)
	}
}

func (anthropic) errorBody(reply Reply) object {
	kind := "invalid_request_error"
	message := "scripted failure"
	invalid, _ := reply.option("invalid")
	retired, _ := reply.option("retired")
	switch {
	case reply.Limit > 0:
		message = fmt.Sprintf("prompt is too long: %d tokens > %d maximum", reply.Tokens, reply.Limit)
	case reply.Poisoned:
		message = "Output blocked by content filtering policy"
	case invalid != "":
		message = invalid
	case reply.Status == http.StatusUnauthorized:
		kind = "authentication_error"
		message = "invalid x-api-key"
	case reply.Status == http.StatusPaymentRequired:
		kind = "billing_error"
	case reply.Status == http.StatusForbidden:
		kind = "permission_error"
	case reply.Status == http.StatusNotFound:
		kind = "not_found_error"
		message = "model: " + cmp.Or(retired, "unknown")
	case reply.Status == http.StatusRequestEntityTooLarge:
		kind = "request_too_large"
		message = "Request exceeds the maximum size"
	case reply.Status == http.StatusTooManyRequests && reply.hasOption("plan"):
		kind = "rate_limit_error"
		message = "This request would exceed your account's rate limit. Please try again later."
	case reply.Status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
		message = "This request would exceed the rate limit for your organization of 30,000 input tokens per minute."
	case reply.Status == statusOverloaded:
		kind = "overloaded_error"
		message = "Overloaded"
	case reply.Status >= http.StatusInternalServerError:
		kind = "api_error"
		message = "Internal server error"
	}
	return claudeError(kind, message)
}

func claudeError(kind, message string) object {
	return object{"type": "error", "error": object{"type": kind, "message": message}, "request_id": newID("req_")}
}
