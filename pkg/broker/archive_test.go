package broker_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAnExpiredTurnKeepsOnlyItsPromptAndAnswerUntilItsConversationGoes(t *testing.T) {
	w := setUpWorld(t, func(o *broker.Options) { o.KeepJobs = 1 })
	long := strings.Repeat("long ", 10_000)
	submission := saying(message("c"), long)
	submission.Request.ID = "once"
	submission.Request.Prompt = append(submission.Request.Prompt, job.Part{Type: job.FilePart, Name: "log", Content: job.Text{Inline: "x"}})
	running := w.start(submission)
	w.must(running.Finish(w.ctx, broker.Outcome{State: job.Completed, Output: long, Events: withEvents(nil, 1, 9000), Ran: true}))
	ended := w.job(running.Job.ID)
	w.must(w.Sweep(w.ctx))

	agents := []string{"agent"}
	classes := []broker.Class{broker.Completed}
	listed, _, err := w.Jobs(w.ctx, broker.Everyone, agents, classes, broker.Page{Limit: 9})
	w.must(err)
	turns, _, err := w.Turns(w.ctx, "caller", agents, "c", classes, broker.Page{Limit: 9})
	w.must(err)
	wantSame(t, "the jobs and the turns that are listed", []int{len(listed), len(turns)}, []int{0, 1})
	prompt, err := turns[0].Request.Prompt.ReadText(w.ctx, w.blobs)
	w.must(err)
	answer, err := turns[0].Result.Output.Read(w.ctx, w.blobs)
	w.must(err)
	wantSame(t, "the texts are whole", prompt == long && answer == long, true)
	wantSame(t, "the events or the attachment are stored",
		w.exists(ended.Result.Events.Blob) || w.exists(ended.Request.Prompt[1].Content.Blob), false)

	again := w.start(submission)
	again.finish()
	wantSame(t, "the request ID joins the old job", again.Job.ID == ended.ID, false)
	w.reset("c")
	w.wantNothingLeft()
	wantSame(t, "the answer is stored", w.exists(ended.Result.Output.Blob), false)
}
