package keyproxy

import (
	"encoding/json"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// report is an event or a whole body in any vendor's format. It has only the places where the usage,
// and the reason why the response ended, may stand.
type report struct {
	ending
	Usage  json.RawMessage `json:"usage"`
	Google json.RawMessage `json:"usageMetadata"`
	// Message is in Anthropic's first event, and Delta in its last.
	Message struct{ Usage json.RawMessage } `json:"message"`
	Delta   ending                          `json:"delta"`
	// Response is in the last event of OpenAI's Responses API.
	Response struct {
		ending
		Usage json.RawMessage `json:"usage"`
	} `json:"response"`
	Choices    []ending `json:"choices"`
	Candidates []ending `json:"candidates"`
}

// isCut reports whether the response has ended at the limit on output tokens.
func (r report) isCut() bool {
	endings := slices.Concat([]ending{r.ending, r.Delta, r.Response.ending}, r.Choices, r.Candidates)
	return slices.ContainsFunc(endings, ending.isCut)
}

// update lays the report's figures over the earlier ones. A figure that is missing or null stays as it was.
func (r report) update(c *counts) {
	for _, usage := range []json.RawMessage{r.Usage, r.Google, r.Message.Usage, r.Response.Usage} {
		_ = json.Unmarshal(usage, c) // Most of these places are empty.
	}
}

// ending has each vendor's name for why a response has ended.
type ending struct {
	Anthropic string                  `json:"stop_reason"`
	Responses struct{ Reason string } `json:"incomplete_details"`
	Chat      string                  `json:"finish_reason"`
	Google    string                  `json:"finishReason"`
}

func (e ending) isCut() bool {
	return e.Anthropic == "max_tokens" || e.Responses.Reason == "max_output_tokens" || e.Chat == "length" || e.Google == "MAX_TOKENS"
}

// counts has each vendor's names for its counts of tokens. A figure that does not fit 32 bits cannot be real, and is left out.
type counts struct {
	// Anthropic's input leaves out the cache. That of OpenAI's Responses API, by the same name, includes it.
	Input        uint32       `json:"input_tokens"`
	Output       uint32       `json:"output_tokens"`
	CacheRead    uint32       `json:"cache_read_input_tokens"`
	CacheWritten uint32       `json:"cache_creation_input_tokens"`
	InputDetails inputDetails `json:"input_tokens_details"`
	// Iterations, where Anthropic gives them, are all that is billed. The figures above lack a compaction.
	Iterations []counts `json:"iterations"`

	ChatInput   uint32       `json:"prompt_tokens"`
	ChatOutput  uint32       `json:"completion_tokens"`
	ChatDetails inputDetails `json:"prompt_tokens_details"`

	GoogleInput     uint32 `json:"promptTokenCount"`
	GoogleToolInput uint32 `json:"toolUsePromptTokenCount"`
	GoogleCached    uint32 `json:"cachedContentTokenCount"`
	GoogleOutput    uint32 `json:"candidatesTokenCount"`
	GoogleThoughts  uint32 `json:"thoughtsTokenCount"`
}

type inputDetails struct {
	Cached uint32 `json:"cached_tokens"`
}

// usage takes the greatest where formats overlap, since a gateway may give one figure under two names.
func (c counts) usage() job.Usage {
	if len(c.Iterations) > 0 {
		var usage job.Usage
		for _, iteration := range c.Iterations {
			usage.Add(iteration.usage())
		}
		return usage
	}
	return job.Usage{
		InputTokens:  max(sum(c.Input, c.CacheRead, c.CacheWritten), sum(c.ChatInput), sum(c.GoogleInput, c.GoogleToolInput)),
		CachedTokens: int64(max(c.CacheRead, c.InputDetails.Cached, c.ChatDetails.Cached, c.GoogleCached)),
		OutputTokens: max(sum(c.Output), sum(c.ChatOutput), sum(c.GoogleOutput, c.GoogleThoughts)),
	}
}

func sum(figures ...uint32) int64 {
	var total int64
	for _, figure := range figures {
		total += int64(figure)
	}
	return total
}
