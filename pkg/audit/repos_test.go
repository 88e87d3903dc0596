package audit_test

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

var leadingTime = regexp.MustCompile(`^\{"ts":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z",`)

func newStdoutLog(t *testing.T) (*audit.Log, *bytes.Buffer) {
	return newLog(t, map[string]string{"SHIM_LOG_DIR": config.LogToStdout})
}

// wantLine checks that one line has been written since the last call, and that it is want with a time in front.
func wantLine(t *testing.T, stdout *bytes.Buffer, want string) {
	t.Helper()
	got := stdout.String()
	stdout.Reset()
	if !leadingTime.MatchString(got) || leadingTime.ReplaceAllString(got, "{") != want+"\n" {
		t.Errorf("the log has\n%swant a time and\n%s", got, want)
	}
}

func annsJob(request job.Request) *job.Job {
	request.ID = "r"
	request.Model = "m"
	return &job.Job{
		ID:           "0000000a",
		CallerName:   "ann",
		Conversation: job.Address{Caller: "token:ann", Agent: "claude", ID: "fix"},
		Request:      request,
		State:        job.Dispatched,
	}
}

func TestAJobsLineNamesItsConversationAndItsRepositoriesWithoutCredentials(t *testing.T) {
	log, stdout := newStdoutLog(t)
	j := annsJob(job.Request{Tool: "send_message", Sources: []job.Source{
		{Repo: "https://secret@example.com/team/a.git"},
		{Repo: "https://ann:secret@example.com/team/b.git"},
		{Repo: "git@example.com:team/c.git"},
	}})
	j.Conversation.ID = "a\n\"" + strings.Repeat("x", 1000)
	log.Record(t.Context(), j)
	wantLine(t, stdout, `{"type":"request","request_id":"r","job_id":"0000000a","caller":"ann","provider":"claude","tool":"send_message",`+
		`"model":"m","timeout_ms":0,"caller_id":"token:ann","context_id":"a\n\"`+strings.Repeat("x", 509)+`",`+
		`"repos":["https://example.com/team/a","ssh://example.com/team/c"]}`)
}

func TestAPushsLinesGiveTheBranchAndTheCommit(t *testing.T) {
	const (
		call  = `"request_id":"r","job_id":"0000000a","caller":"ann","provider":"claude","tool":"push_branch","model":"m","timeout_ms":0,`
		place = `"caller_id":"token:ann","context_id":"fix","repos":["https://example.com/team/a"],`
	)
	log, stdout := newStdoutLog(t)
	j := annsJob(job.Request{Kind: job.KindPush, Tool: "push_branch", Push: &job.Push{Branch: "typo"}})
	j.ConversationRepos = []string{"https://example.com/team/a.git"}
	log.Record(t.Context(), j)
	wantLine(t, stdout, `{"type":"request",`+call+place+`"branch":"typo"}`)

	j.State = job.Completed
	j.Result.Output.Inline = `{"path":"a","branch":"agentshim/typo","commit":"c0ffee","hint":"not for the log"}`
	log.Record(t.Context(), j)
	wantLine(t, stdout, `{"type":"response",`+call+`"duration_ms":0,`+place+`"repo_path":"a","branch":"agentshim/typo","commit":"c0ffee"}`)

	j.State = job.Failed
	j.Result = job.Result{Error: job.Errorf(job.WorkspaceError, "rejected")}
	log.Record(t.Context(), j)
	failure := `"error_code":"workspace_error","error_message":"` + j.Result.Error.Error() + `",`
	wantLine(t, stdout, `{"type":"error",`+call+`"duration_ms":0,`+failure+place+`"branch":"typo"}`)
}
