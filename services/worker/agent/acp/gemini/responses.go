package gemini

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// With --record-responses, the CLI appends each whole response of the model API to responsesFile
// before it acts on it. ACP shows neither why a response ended nor all that it cost.
const (
	responsesFile     = geminiDir + "/responses.jsonl"
	maxResponsesBytes = 256 << 20
)

// These are the API's finish reasons that have a meaning of their own here.
const (
	finishStop           = "STOP"
	finishMaxTokens      = "MAX_TOKENS"
	finishMalformedCall  = "MALFORMED_FUNCTION_CALL"
	finishUnexpectedCall = "UNEXPECTED_TOOL_CALL"
)

// takeResponses returns what the CLI has recorded since the last call, and deletes the record.
func takeResponses(home string) (replies, job.Usage) {
	root, err := os.OpenRoot(home)
	if err != nil {
		return nil, job.Usage{}
	}
	defer root.Close()
	log, _ := agent.ReadRegular(root, responsesFile, maxResponsesBytes) // there is no file before the first response
	_ = root.Remove(responsesFile)
	return parseResponses(log)
}

// parseResponses returns the model's replies in the conversation. The usage also covers the CLI's
// own questions, such as which model to use.
func parseResponses(log []byte) (replies, job.Usage) {
	var all replies
	var usage job.Usage
	for line := range bytes.Lines(log) {
		var entry struct {
			Method   string
			Response json.RawMessage
		}
		_ = json.Unmarshal(line, &entry) // a torn line has no method
		switch entry.Method {
		case "generateContentStream":
			var chunks []chunk
			_ = json.Unmarshal(entry.Response, &chunks)
			streamed := joinChunks(chunks)
			all = append(all, streamed)
			usage.Add(streamed.usage)
		case "generateContent":
			var whole chunk
			_ = json.Unmarshal(entry.Response, &whole)
			usage.Add(joinChunks([]chunk{whole}).usage)
		}
	}
	return all, usage
}

// chunk is a response of Google's API, or one event of a streamed response.
type chunk struct {
	Candidates []struct {
		Content      struct{ Parts []part }
		FinishReason string
	}
	// UsageMetadata holds running totals.
	UsageMetadata struct {
		PromptTokenCount        int64
		ToolUsePromptTokenCount int64
		CachedContentTokenCount int64
		CandidatesTokenCount    int64
		ThoughtsTokenCount      int64
	}
}

func joinChunks(chunks []chunk) reply {
	r := reply{blocked: len(chunks) > 0}
	for _, c := range chunks {
		if len(c.Candidates) > 0 {
			candidate := c.Candidates[0]
			r.blocked = false
			r.add(candidate.Content.Parts)
			if candidate.FinishReason != "" {
				r.finishReason = candidate.FinishReason
			}
		}
		counts := c.UsageMetadata
		r.usage.InputTokens = max(r.usage.InputTokens, counts.PromptTokenCount+counts.ToolUsePromptTokenCount)
		r.usage.CachedTokens = max(r.usage.CachedTokens, counts.CachedContentTokenCount)
		r.usage.OutputTokens = max(r.usage.OutputTokens, counts.CandidatesTokenCount+counts.ThoughtsTokenCount)
	}
	return r
}

// reply is one response of the model.
type reply struct {
	content
	finishReason string
	// blocked reports that the API returned no candidate, as it does when it blocks the request.
	blocked bool
	usage   job.Usage
}

func (r reply) hasText() bool { return strings.TrimSpace(r.text) != "" }

// isBadCall reports whether the model tried a tool call that the API could not read.
func (r reply) isBadCall() bool {
	return r.finishReason == finishMalformedCall || r.finishReason == finishUnexpectedCall
}

// isAccepted reports whether the CLI keeps the reply in its history as an answer.
func (r reply) isAccepted() bool { return r.hasText() && !r.isBadCall() }

// doesWork reports whether the reply calls a tool other than those with which the model only takes
// notes. What the model says beside its notes is a part of its answer.
func (r reply) doesWork() bool {
	return slices.ContainsFunc(r.calls, func(call function) bool { return call.Name != "update_topic" && call.Name != "write_todos" })
}

// replies are the model's responses in one turn, in order.
type replies []reply

// last must not be called if there are no replies.
func (rs replies) last() reply { return rs[len(rs)-1] }

func (rs replies) calledTools() bool {
	return slices.ContainsFunc(rs, func(r reply) bool { return len(r.calls) > 0 })
}

func (rs replies) textBytes() int {
	total := 0
	for _, r := range rs {
		total += len(r.text)
	}
	return total
}

// answer returns what the model said after its last piece of work.
func (rs replies) answer() string {
	var texts []string
	for i, r := range rs {
		// A reply without a call ends the turn. If another follows, the CLI threw it away and asked again.
		wasKept := len(r.calls) > 0 || i == len(rs)-1
		switch {
		case r.doesWork():
			texts = nil
		case wasKept && r.hasText():
			texts = append(texts, r.text)
		}
	}
	return strings.Join(texts, "\n\n")
}
