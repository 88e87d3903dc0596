package acp

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// responsesFile is where --record-responses has the CLI append each whole response of the model API,
// before it acts on it. ACP shows neither why a response ended nor all that it cost.
const (
	responsesFile     = geminiDir + "/responses.jsonl"
	maxResponsesBytes = 256 << 20
)

// chunk is a response of Google's API, or one event of a streamed one.
type chunk struct {
	Candidates []struct {
		Content      struct{ Parts []part }
		FinishReason string
	}
	UsageMetadata *struct {
		PromptTokenCount, ToolUsePromptTokenCount, CachedContentTokenCount int64
		CandidatesTokenCount, ThoughtsTokenCount                           int64
	}
}

// reply is one response of the model.
type reply struct {
	content
	finishReason string
	// blocked says that the API returned no candidate, as it does when it blocks the request.
	blocked bool
	usage   job.Usage
}

func joinChunks(chunks []chunk) reply {
	r := reply{blocked: len(chunks) > 0}
	for _, c := range chunks {
		if len(c.Candidates) > 0 {
			r.blocked = false
			r.add(c.Candidates[0].Content.Parts)
			if reason := c.Candidates[0].FinishReason; reason != "" {
				r.finishReason = reason
			}
		}
		if u := c.UsageMetadata; u != nil { // these are running totals
			r.usage.InputTokens = max(r.usage.InputTokens, u.PromptTokenCount+u.ToolUsePromptTokenCount)
			r.usage.CachedTokens = max(r.usage.CachedTokens, u.CachedContentTokenCount)
			r.usage.OutputTokens = max(r.usage.OutputTokens, u.CandidatesTokenCount+u.ThoughtsTokenCount)
		}
	}
	return r
}

// parseResponses returns the model's replies in the conversation. The usage also covers the CLI's
// own questions, such as which model to use.
func parseResponses(log []byte) (replies []reply, usage job.Usage) {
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
			r := joinChunks(chunks)
			replies = append(replies, r)
			usage.Add(r.usage)
		case "generateContent":
			var whole chunk
			_ = json.Unmarshal(entry.Response, &whole)
			usage.Add(joinChunks([]chunk{whole}).usage)
		}
	}
	return replies, usage
}

// takeResponses returns what has been recorded since the last call.
func takeResponses(home string) ([]reply, job.Usage) {
	root, err := os.OpenRoot(home)
	if err != nil {
		return nil, job.Usage{}
	}
	defer root.Close()
	log, _ := agent.ReadRegular(root, responsesFile, maxResponsesBytes) // there is none before the first response
	_ = root.Remove(responsesFile)
	return parseResponses(log)
}

// doesWork reports whether the reply calls a tool other than those with which the model only
// takes notes. What it says beside those is a part of its answer.
func (r reply) doesWork() bool {
	return slices.ContainsFunc(r.calls, func(call function) bool { return call.Name != "update_topic" && call.Name != "write_todos" })
}

// answerIn returns what the model said after its last piece of work.
func answerIn(replies []reply) string {
	var texts []string
	for i, r := range replies {
		// A reply without a call ends the turn, unless the CLI threw it away and asked again.
		wasKept := len(r.calls) > 0 || i == len(replies)-1
		switch {
		case r.doesWork():
			texts = nil
		case wasKept && strings.TrimSpace(r.text) != "":
			texts = append(texts, r.text)
		}
	}
	return strings.Join(texts, "\n\n")
}
