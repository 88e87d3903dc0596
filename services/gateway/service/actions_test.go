package service

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

var auditTime = regexp.MustCompile(`"ts":"[^"]+",`)

// auditFixture is a fixture whose actions go to a real audit log.
type auditFixture struct {
	*fixture
	lines bytes.Buffer
}

func newAuditFixture(t *testing.T) *auditFixture {
	f := &auditFixture{fixture: newFixture(t)}
	// Even with all the text that the operator can ask for, an action's line has none.
	settings := gatewaytest.Settings(t, map[string]string{"SHIM_LOG_DIR": config.LogToStdout, "SHIM_LOG_TEXT": "full"})
	log := &audit.Log{Profiles: config.NewProfiles(settings), Stdout: &f.lines}
	ignore := func(context.Context, *job.Job) {}
	f.Service = New(Options{Broker: f.Broker, Backend: f.Backend, OnRefusal: ignore, OnAction: log.RecordAction})
	return f
}

// wantAction checks that there is one new line, and that it is about ann's conversation c. JOB in rest stands for the job's ID.
func (f *auditFixture) wantAction(verb, caller string, j *job.Job, rest string) {
	f.t.Helper()
	want := fmt.Sprintf(`{"type":"action","action":%q,"caller":%q,"caller_id":"token:%s",`, verb, caller, caller) +
		`"owner_id":"token:ann","provider":"claude","context_id":"c",` + strings.ReplaceAll(rest, "JOB", j.ID) + "}\n"
	wantEqual(f.t, "the audit log", auditTime.ReplaceAllString(f.lines.String(), ""), want)
	f.lines.Reset()
}

// asking returns a turn of ann's that waits for the input, whose ID is 0000000b.
func (f *auditFixture) asking(input job.Input) *job.Job {
	j := f.start(f.ann, message("c", "hello"))
	input.ID = "0000000b"
	input.Text = "the agent's words"
	input.AskedAt = time.Now()
	input.ExpiresAt = time.Now().Add(time.Hour)
	testenv.Must(f.t, f.Begin(j).Ask(f.t.Context(), input))
	return j
}

func (f *auditFixture) answer(j *job.Job, allow *bool) error {
	args := api.AnswerJob{JobRef: api.JobRef{JobID: j.ID}, InputID: "0000000b", Answer: "ann's words", Allow: allow}
	_, err := f.Messages.PostAnswer(f.t.Context(), f.ann, args)
	return err
}

func TestAKillIsAuditedWithWhoActed(t *testing.T) {
	f := newAuditFixture(t)
	j := f.start(f.ann, message("c", "hello"))
	args := api.KillJob{JobRef: api.JobRef{JobID: j.ID}}
	_, err := f.Jobs.Kill(t.Context(), f.bob, args)
	wantError(t, err, "not found")
	_, err = f.Jobs.Kill(t.Context(), f.admin, args)
	testenv.Must(t, err)
	f.wantAction("kill", "admin", j, `"job_id":"JOB","outcome":"done"`)

	ended, err := f.Jobs.Find(t.Context(), f.ann, j.ID)
	testenv.Must(t, err)
	_, err = f.Jobs.Cancel(t.Context(), f.ann, ended)
	testenv.Must(t, err)
	f.wantAction("kill", "ann", j, `"job_id":"JOB","outcome":"unchanged"`)
}

func TestARewindAndAResetAreAudited(t *testing.T) {
	f := newAuditFixture(t)
	var j *job.Job
	for turn := range 2 {
		j = f.start(f.ann, message("c", fmt.Sprint("turn ", turn)))
		outcome := broker.Outcome{State: job.Completed, Checkpoint: &job.Checkpoint{SessionID: "session"}}
		testenv.Must(t, f.Begin(j).Finish(t.Context(), outcome))
	}
	ref := api.ConversationRef{ContextID: "c"}
	_, err := f.Conversations.Rewind(t.Context(), f.ann, api.RewindSession{ConversationRef: ref, Turn: 1})
	testenv.Must(t, err)
	f.wantAction("rewind", "ann", j, `"turn":1,"outcome":"done"`)
	_, err = f.Conversations.Rewind(t.Context(), f.ann, api.RewindSession{ConversationRef: ref, Turn: 9})
	wantError(t, err, "turn")
	f.wantAction("rewind", "ann", j, `"turn":9,"outcome":"failed","error_code":"invalid_arguments"`)

	reset := api.ResetSession{ConversationRef: ref, OtherCaller: api.OtherCaller{Caller: "ann"}}
	_, err = f.Conversations.Reset(t.Context(), f.admin, reset)
	testenv.Must(t, err)
	f.wantAction("reset", "admin", j, `"outcome":"done"`)
}

func TestASteerIsAuditedWithoutItsText(t *testing.T) {
	f := newAuditFixture(t)
	j := f.start(f.ann, message("c", "hello"))
	args := api.SteerJob{JobRef: api.JobRef{JobID: j.ID}, Text: "ann's words", RequestID: "once"}
	for _, outcome := range []string{"done", "unchanged"} {
		_, err := f.Messages.Steer(t.Context(), f.ann, args)
		testenv.Must(t, err)
		f.wantAction("steer", "ann", j, `"job_id":"JOB","outcome":"`+outcome+`"`)
	}
	_, err := f.Messages.Steer(t.Context(), f.admin, args)
	wantError(t, err, "only ann")
	f.wantAction("steer", "admin", j, `"job_id":"JOB","outcome":"failed","error_code":"forbidden_permission"`)
}

func TestAnAnswerIsAuditedWithoutItsText(t *testing.T) {
	f := newAuditFixture(t)
	j := f.asking(job.Input{Kind: job.Question})
	testenv.Must(t, f.answer(j, nil))
	f.wantAction("answer", "ann", j, `"job_id":"JOB","input_id":"0000000b","verdict":"answered","outcome":"done"`)
}

func TestAnApprovalIsAuditedWithItsVerdictAndItsTool(t *testing.T) {
	const input = `"job_id":"JOB","input_id":"0000000b",`
	f := newAuditFixture(t)
	j := f.asking(job.Input{Kind: job.Approval, Tool: "Write", Needs: job.Edit})
	testenv.Must(t, f.answer(j, new(true)))
	f.wantAction("approval", "ann", j, input+`"verdict":"allowed","approval_tool":"Write","outcome":"done"`)
	wantError(t, f.answer(j, new(false)), j.ID)
	f.wantAction("approval", "ann", j, input+`"verdict":"refused","approval_tool":"Write","outcome":"failed","error_code":"not_open"`)
}

func TestAnApprovalBeyondTheCallersRightsIsAuditedAsFailed(t *testing.T) {
	const input = `"job_id":"JOB","input_id":"0000000b",`
	f := newAuditFixture(t)
	j := f.asking(job.Input{Kind: job.Approval, Tool: "Bash", Needs: job.Full})
	wantError(t, f.answer(j, new(true)), "at most edit")
	f.wantAction("approval", "ann", j,
		input+`"verdict":"allowed","approval_tool":"Bash","outcome":"failed","error_code":"forbidden_permission"`)
	testenv.Must(t, f.answer(j, new(false)))
	f.wantAction("approval", "ann", j, input+`"verdict":"refused","approval_tool":"Bash","outcome":"done"`)
}
