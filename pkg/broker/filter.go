package broker

import (
	"bytes"
	"strings"
	"unicode"

	"github.com/agentshim/agentshim/pkg/job"
)

// Filter narrows a list by what no index has. Its zero value keeps everything.
type Filter struct {
	// Words must all occur in a record's texts. They come from SearchWords.
	Words []string
	// Stopped, if set, keeps only the jobs that were stopped, or only the others.
	Stopped *bool
	// ConversationID, if set, keeps only the jobs of the conversations with that ID.
	ConversationID string
}

// SearchWords returns the runs of letters and digits in a query, in lower case. JSON escapes none of those.
func SearchWords(query string) []string {
	return strings.FieldsFunc(strings.ToLower(query), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N, unicode.M) })
}

// IsZero reports whether the filter keeps everything.
func (f Filter) IsZero() bool { return len(f.Words) == 0 && f.Stopped == nil && f.ConversationID == "" }

// hasWords also takes a whole stored record, which is far quicker than decoding one that cannot match.
func (f Filter) hasWords(text []byte) bool {
	if len(f.Words) == 0 {
		return true
	}
	lower := bytes.ToLower(text)
	for _, word := range f.Words {
		if !bytes.Contains(lower, []byte(word)) {
			return false
		}
	}
	return true
}

// KeepsJob reports whether a job passes the filter.
func (f Filter) KeepsJob(j *job.Job) bool {
	if f.Stopped != nil && *f.Stopped != j.WasStopped() || f.ConversationID != "" && f.ConversationID != j.Conversation.ID {
		return false
	}
	if len(f.Words) == 0 {
		return true
	}
	// Of a prompt that lies in a blob, only the preview is here.
	texts := append([]string{j.ID, j.CallerName, j.Request.Preview, j.Request.Prompt.Text()}, j.ConversationRepos...)
	if !j.Request.Kind.IsOneShot() {
		texts = append(texts, j.Conversation.ID)
	}
	for _, source := range j.Request.Repos() {
		texts = append(texts, source.Repo)
	}
	if failure := j.Result.Error; failure != nil {
		texts = append(texts, failure.Error())
	}
	return f.hasWords([]byte(strings.Join(texts, "\n")))
}

func (f Filter) keepsConversation(c *job.Conversation) bool {
	texts := []string{c.Address.ID, c.Title, c.Workspace.UserFolder()}
	for _, source := range c.Workspace.Repos() {
		texts = append(texts, source.Repo)
	}
	if c.Published != nil {
		texts = append(texts, c.Published.Branch)
	}
	return f.hasWords([]byte(strings.Join(texts, "\n")))
}
