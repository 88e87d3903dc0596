package service

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"time"
)

// The types in this file are a stored format. A job keeps its fingerprint, and a retry is compared with that, perhaps by a later
// release. So no field may be renamed, moved or removed, and a new one must be left out of the JSON while it has its default.
// They repeat pkg/job's types so that those can change.

type fingerprintRequest struct {
	Tool    string            `json:"tool"`
	ID      string            `json:"id,omitempty"`
	OneShot bool              `json:"oneShot,omitempty"`
	Client  fingerprintClient `json:"client,omitzero"`
	// Prompt and PromptChars are always empty. The prompt's text is hashed after the JSON.
	Prompt         struct{}           `json:"prompt"`
	PromptChars    int                `json:"promptChars"`
	Model          string             `json:"model,omitempty"`
	Effort         string             `json:"effort,omitempty"`
	Permission     string             `json:"permission"`
	Directory      string             `json:"directory,omitempty"`
	Source         fingerprintSource  `json:"source,omitzero"`
	Access         fingerprintAccess  `json:"access,omitzero"`
	NeedsIsolation bool               `json:"needsWall,omitempty"`
	Schema         string             `json:"schema,omitempty"`
	Review         *fingerprintReview `json:"review,omitempty"`
	Push           *fingerprintPush   `json:"push,omitempty"`
	Timeout        time.Duration      `json:"timeout"`
}

type fingerprintClient struct {
	// Profile is always empty, since a client's environment may differ from one attempt to the next.
	Profile string `json:"profile"`
	Folder  string `json:"folder"`
	Depth   int    `json:"depth,omitempty"`
}

type fingerprintSource struct {
	Repo string `json:"repo"`
	Ref  string `json:"ref,omitempty"`
}

type fingerprintAccess struct {
	All      bool     `json:"all,omitempty"`
	Prefixes []string `json:"prefixes,omitempty"`
}

type fingerprintReview struct {
	Base string `json:"base,omitempty"`
}

type fingerprintPush struct {
	Branch      string `json:"branch"`
	KeepCommits bool   `json:"keepCommits,omitempty"`
}

type fingerprintAddress struct {
	Caller string `json:"caller"`
	Agent  string `json:"agent"`
	ID     string `json:"id"`
}

// fingerprint hashes all that decides what a call's job does. How the call waits is no part of it.
func fingerprint(call turnCall) string {
	request := call.request
	frozen := fingerprintRequest{
		Tool:           request.Tool,
		ID:             request.ID,
		OneShot:        request.Kind.IsOneShot(),
		Client:         fingerprintClient{Folder: request.Client.Folder, Depth: request.Client.Depth},
		Model:          request.Model,
		Effort:         request.Effort,
		Permission:     string(request.Permission),
		Directory:      request.Directory,
		Source:         fingerprintSource{Repo: request.Source.Repo, Ref: request.Source.Ref},
		Access:         fingerprintAccess{All: request.Access.All, Prefixes: request.Access.Prefixes},
		NeedsIsolation: request.NeedsIsolation,
		Schema:         request.Schema,
		Timeout:        request.Timeout,
	}
	if review := request.Review; review != nil {
		frozen.Review = &fingerprintReview{Base: review.Base}
	}
	if push := request.Push; push != nil {
		frozen.Push = &fingerprintPush{Branch: push.Branch, KeepCommits: push.KeepCommits}
	}
	var forkFrom *fingerprintAddress
	if from := call.forkFrom; from != nil {
		forkFrom = &fingerprintAddress{Caller: from.Caller, Agent: from.Agent, ID: from.ID}
	}

	digest := sha256.New()
	// Neither write can fail: the values are plain data, and a hash takes anything.
	_ = json.NewEncoder(digest).Encode([]any{call.agent, call.contextID, call.createNew, forkFrom, frozen})
	_, _ = io.WriteString(digest, request.Prompt.Text())
	return hex.EncodeToString(digest.Sum(nil)[:16])
}
