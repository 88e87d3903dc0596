package broker_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func (w *worker) ask(open time.Duration) job.Input {
	input := job.Input{ID: job.NewID(), Kind: job.Question, Text: "Which?", AskedAt: time.Now(), ExpiresAt: time.Now().Add(open)}
	w.world.must(w.Ask(w.world.ctx, input))
	return input
}

func (w *worker) steer(text string) broker.Posting {
	return broker.Posting{JobID: w.Job.ID, Prompt: job.TextPrompt(text)}
}

func (w *worker) answer(input job.Input, text string) broker.Posting {
	return broker.Posting{JobID: w.Job.ID, Prompt: job.TextPrompt(text), InputID: input.ID, Verdict: job.Answered}
}

func (w *worker) takeMessages() []job.Message {
	messages, err := w.TakeMessages(w.world.ctx, 0)
	w.world.must(err)
	return messages
}

// longText is kept in a blob, which takes a second commit.
var longText = strings.Repeat("words ", 1000)

func TestWhereverTheTurnEndsASteerIsRefusedOrItsResultSaysSo(t *testing.T) {
	atEachStep(t, func(w *world, interruptWith func(func())) {
		running := w.start(message("a"))
		hasEnded := false
		interruptWith(func() {
			running.finish()
			hasEnded = true
		})
		_, err := w.Post(w.ctx, running.steer(longText))
		w.interrupt = nil
		if !hasEnded {
			running.finish()
		}

		ended, readErr := w.Job(w.ctx, running.Job.ID)
		w.must(readErr)
		isNoted := strings.Contains(strings.Join(ended.Result.Notes, ""), "before it took message 1")
		if errors.Is(err, broker.ErrTooLate) == isNoted || isNoted && err != nil {
			t.Errorf("the steer gave %v, and the result has the notes %q", err, ended.Result.Notes)
		}
		w.reset("a")
		w.wantNothingLeft()
	})
}

func TestWhereverAnotherAnswerComesOnlyOneCounts(t *testing.T) {
	atEachStep(t, func(w *world, interruptWith func(func())) {
		running := w.start(message("a"))
		input := running.ask(time.Hour)
		rivalErr := errors.New("the rival did not run")
		interruptWith(func() { _, rivalErr = w.Post(w.ctx, running.answer(input, "rival")) })
		_, err := w.Post(w.ctx, running.answer(input, longText))
		w.interrupt = nil

		messages := running.takeMessages()
		if (err == nil) == (rivalErr == nil) || len(messages) != 1 || (messages[0].Prompt.Text() == "rival") != (rivalErr == nil) {
			t.Errorf("the answers gave %v and %v, and the worker has %+v", err, rivalErr, messages)
		}
	})
}

func TestARetryJoinsItsMessageAndARequestIDNamesOnlyOne(t *testing.T) {
	w := setUpWorld(t)
	running := w.start(message("a"))
	named := running.steer("one")
	named.RequestID = "r"
	answer := running.answer(running.ask(time.Hour), "one")
	for i, step := range []struct {
		posting broker.Posting
		number  int
		joined  bool
	}{
		{named, 1, false},
		{named, 1, true},
		{running.steer("one"), 2, false},
		{running.steer("one"), 3, false},
		{answer, 4, false},
		{answer, 4, true},
	} {
		posted, err := w.Post(w.ctx, step.posting)
		if err != nil || posted.Number != step.number || posted.Joined != step.joined {
			t.Errorf("posting %d gave %+v (%v)", i, posted, err)
		}
	}
	named.Prompt = job.TextPrompt("other")
	if _, err := w.Post(w.ctx, named); !errors.Is(err, broker.ErrRequestIDReused) {
		t.Errorf("other words under the same name gave %v", err)
	}
}

func TestAnInputWhoseTimeIsUpTakesNoAnswer(t *testing.T) {
	w := setUpWorld(t)
	running := w.start(message("a"))
	input := running.ask(-time.Second)

	_, err := w.Post(w.ctx, running.answer(input, "late"))
	if closed, _ := errors.AsType[*broker.ClosedInputError](err); closed == nil || closed.Verdict != job.Expired {
		t.Errorf("the answer gave %v", err)
	}
	if messages := running.takeMessages(); len(messages) != 1 || messages[0].Verdict != job.Expired {
		t.Errorf("the worker has %+v", messages)
	}
}

func TestAFullInboxStillTakesTheAnswerToItsOpenInput(t *testing.T) {
	w := setUpWorld(t)
	running := w.start(message("a"))
	input := running.ask(time.Hour)
	var err error
	taken := -1
	for ; err == nil; taken++ {
		_, err = w.Post(w.ctx, running.steer("again"))
	}
	if !errors.Is(err, broker.ErrInboxFull) || taken != 200 {
		t.Fatalf("after %d steers came %v", taken, err)
	}

	_, err = w.Post(w.ctx, running.answer(input, "this one"))
	w.must(err)
	if err := running.Ask(w.ctx, job.Input{ID: "next"}); !errors.Is(err, broker.ErrInboxFull) {
		t.Errorf("another question gave %v", err)
	}
}
