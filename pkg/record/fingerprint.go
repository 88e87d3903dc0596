package record

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// Call is all that decides what a call's job does. How the caller waits for the job is no part of it.
type Call struct {
	Agent string
	// ConversationID is the context_id that the caller gave, if any.
	ConversationID string
	CreateNew      bool
	ForkFrom       *job.Address
	ForkHistory    bool
	ForkTurn       int
	// Request has its prompt in memory.
	Request job.Request
}

// Fingerprint returns the hash by which a retry of a call is recognized.
// It is stored in the job, and the retry may reach another release, so the hash of a given call must never change.
func Fingerprint(call Call) string {
	digest := sha256.New()
	arguments := []any{call.Agent, call.ConversationID, call.CreateNew, call.ForkFrom, newHashedRequest(call.Request)}
	if call.ForkHistory {
		arguments = append(arguments, "fork_history")
	}
	if call.ForkTurn != 0 {
		arguments = append(arguments, "fork_turn", call.ForkTurn)
	}
	_ = json.NewEncoder(digest).Encode(arguments) // plain data, written to memory
	_, _ = io.WriteString(digest, call.Request.Prompt.Text())
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// hashedRequest is a request as the first release hashed it. The order and the tags of its fields must stay as they are,
// and a new field has to be left out when it is not used.
type hashedRequest struct {
	Tool    string     `json:"tool"`
	ID      string     `json:"id,omitempty"`
	OneShot bool       `json:"oneShot,omitempty"`
	Client  job.Client `json:"client,omitzero"`
	// Prompt and PromptChars are always zero.
	Prompt         job.Text         `json:"prompt"`
	PromptChars    int              `json:"promptChars"`
	Model          string           `json:"model,omitempty"`
	Effort         string           `json:"effort,omitempty"`
	Permission     job.Permission   `json:"permission"`
	Directory      string           `json:"directory,omitempty"`
	Source         job.Source       `json:"source,omitzero"`
	Access         job.RepoAccess   `json:"access,omitzero"`
	NeedsIsolation bool             `json:"needsWall,omitempty"`
	Schema         string           `json:"schema,omitempty"`
	Review         *job.Review      `json:"review,omitempty"`
	Push           *job.Push        `json:"push,omitempty"`
	Timeout        time.Duration    `json:"timeout"`
	Parts          job.Prompt       `json:"parts,omitempty"`
	Sources        []job.Source     `json:"sources,omitempty"`
	Isolate        bool             `json:"isolate,omitempty"`
	Apply          *job.Apply       `json:"apply,omitempty"`
	OnWorkerLost   job.OnWorkerLost `json:"onWorkerLost,omitempty"`
	Fallback       []string         `json:"fallback,omitempty"`
	Interactive    bool             `json:"interactive,omitempty"`
	Verify         job.Verify       `json:"verify,omitzero"`
	MaxCostUSD     float64          `json:"maxCostUsd,omitempty"`
	NotifyURL      string           `json:"notifyUrl,omitempty"`
	BestOf         *job.BestOf      `json:"bestOf,omitempty"`
}

func newHashedRequest(request job.Request) hashedRequest {
	client := request.Client
	client.Profile = "" // a retry may come from a new process, with a slightly different environment
	return hashedRequest{
		Tool:           request.Tool,
		ID:             request.ID,
		OneShot:        request.Kind.IsOneShot(),
		Client:         client,
		Model:          request.Model,
		Effort:         request.Effort,
		Permission:     request.Permission,
		Directory:      request.Directory,
		Source:         request.Source,
		Access:         request.Access,
		NeedsIsolation: request.NeedsIsolation,
		Schema:         request.Schema,
		Review:         request.Review,
		Push:           request.Push,
		Timeout:        request.Timeout,
		Parts:          withDigests(storeRequest(request).Parts),
		Sources:        request.Sources,
		Isolate:        request.Isolate,
		Apply:          request.Apply,
		OnWorkerLost:   request.OnWorkerLost,
		Fallback:       request.Fallback,
		Interactive:    request.Interactive,
		Verify:         request.Verify,
		MaxCostUSD:     request.MaxCostUSD,
		NotifyURL:      request.NotifyURL,
		BestOf:         request.BestOf,
	}
}

// withDigests puts a hash in the place of each attachment's content, since JSON cannot hold all bytes.
func withDigests(parts job.Prompt) job.Prompt {
	parts = slices.Clone(parts)
	for i, part := range parts {
		if part.Type != job.TextPart {
			parts[i].Content.Inline = fmt.Sprintf("%x", sha256.Sum256([]byte(part.Content.Inline)))
		}
	}
	return parts
}

// MessageFingerprint is Fingerprint for a steer or an answer, whose prompt is in memory.
func MessageFingerprint(inputID string, verdict job.Verdict, prompt job.Prompt) string {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode([]any{inputID, verdict, withDigests(prompt)}) // plain data, written to memory
	return hex.EncodeToString(digest.Sum(nil)[:16])
}
