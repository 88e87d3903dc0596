package broker_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

func saying(submission broker.Submission, prompt string) broker.Submission {
	submission.Request.Prompt = job.TextPrompt(prompt)
	return submission
}

// forkWithHistory gives the conversation "source" to that agent.
func forkWithHistory(agent string) broker.Submission {
	fork := forkOf("source", "fork")
	fork.Conversation.Agent = agent
	fork.Fork.History = true
	return fork
}

func (w *world) job(id string) *job.Job {
	w.t.Helper()
	j, err := w.Job(w.ctx, id)
	w.must(err)
	return j
}

func wantRecapOf(t *testing.T, c job.Conversation, prompts ...string) {
	t.Helper()
	var got []string
	if c.Recap != nil {
		for _, turn := range c.Recap.Turns {
			got = append(got, turn.Prompt)
		}
	}
	if !slices.Equal(got, prompts) {
		t.Errorf("the recap has the prompts %q, want %q", got, prompts)
	}
}

func TestAForkKeepsItsRecapUntilItsAgentHasAnswered(t *testing.T) {
	w := setUpWorld(t)
	w.turn(saying(message("source"), "one"))
	w.turn(saying(message("source"), "two"))
	w.start(saying(message("source"), "still running"))
	wantRecapOf(t, w.start(forkWithHistory("agent")).Conversation)

	first := w.start(forkWithHistory("other"))
	wantRecapOf(t, first.Conversation, "one", "two")
	first.finish()
	if notes := w.job(first.Job.ID).Result.Notes; len(notes) > 0 {
		t.Errorf("a whole recap comes with the notes %q", notes)
	}

	next := message("fork")
	next.Conversation.Agent = "other"
	second := w.start(next)
	wantRecapOf(t, second.Conversation, "one", "two")
	second.checkpoint.Answered = true
	second.finish()
	wantRecapOf(t, w.start(next).Conversation)
}

func TestARecapHasArchivedTurnsAndItsCallerIsToldOfMissingOnes(t *testing.T) {
	w := setUpWorld(t, func(o *broker.Options) { o.KeepJobs = 1 })
	w.turn(saying(message("source"), "one"))
	lost := w.start(saying(message("source"), "two"))
	lost.finish()
	w.must(w.Sweep(w.ctx))
	w.must(w.store.Commit(w.ctx, store.Txn{ID: store.NewVersion(), Delete: []string{"job/" + lost.Job.ID}})) // as the first release does

	fork := w.start(forkWithHistory("other"))
	fork.finish()
	notes := strings.Join(w.job(fork.Job.ID).Result.Notes, " ")
	recap := fork.Conversation.Recap
	if len(recap.Turns) != 1 || recap.Missing != 1 || !strings.Contains(notes, "no longer kept") {
		t.Errorf("the recap is %+v, and the notes are %q", recap, notes)
	}
}

func TestARecapNeverLagsBehindItsForksFiles(t *testing.T) {
	atEachStep(t, func(w *world, interruptWith func(func())) {
		w.turn(saying(message("source"), "one"))
		running := w.start(saying(message("source"), "two")).save()
		interruptWith(func() { running.finish() })
		j, _, err := w.Submit(w.ctx, forkWithHistory("other"))
		w.interrupt = nil
		if err != nil {
			wantCode(t, err, job.Busy)
			return
		}
		fork, err := w.Conversation(w.ctx, j.Conversation)
		w.must(err)
		wantRecapOf(t, *fork, []string{"one", "two"}[:fork.Checkpoint.Files.Packs]...)
	})
}
