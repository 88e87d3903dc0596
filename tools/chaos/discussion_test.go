package chaos_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/tools/rig"
)

const (
	// A turn gives its slot back after slotTime, and goes on without an answer after inputTime.
	slotTime  = lease / 8
	inputTime = lease
	// strangersToken is that of a caller who has no jobs.
	strangersToken = "the-token-of-another-caller"
)

// verdict is what the sender of a steer or an answer was told in the end.
type verdict string

const (
	accepted verdict = "accepted"
	beaten   verdict = "beaten by another answer"
	expired  verdict = "after the timeout"
	tooLate  verdict = "after the turn"
	notYours verdict = "not the caller's job"
)

// refusals maps the words of each final refusal to its verdict. After any other error, a careful client tries again.
var refusals = map[string]verdict{
	"already answered":   beaten,
	"came too late":      expired,
	"the turn has ended": tooLate,
	"job not found":      notYours,
}

// discuss runs a turn that asks a question. Two answers, a stranger's answer and a steer then race each other, the input's
// timeout and the turn's end. A second turn shows which of them the agent has.
func (l *load) discuss(random *rand.Rand, contextID string) {
	asking := script{note: contextID + "/000"}
	args := rig.Args{"agent": "claude", "context_id": contextID, "interactive": true, "wait_s": 0}
	args["text"] = "[[note " + asking.note + "]]" + rig.Question("Which?")
	first := l.submit("send_message", asking, args)
	inputID := l.awaitInput(first.jobID)
	if inputID == "" {
		l.await(&first)
		return
	}

	// Most answers find the turn in its slot. The others find it parked, or come about as its time is up.
	time.Sleep(pick(random, []time.Duration{0, 0, 0, 0, 0, 0, 2 * slotTime, inputTime}))
	verdicts := map[string]*verdict{"one": new(verdict), "other": new(verdict), "stranger": new(verdict), "steer": new(verdict)}
	var sending sync.WaitGroup
	for name, token := range map[string]string{"one": rig.Token, "other": rig.Token, "stranger": strangersToken} {
		answer := rig.Args{"job_id": first.jobID, "input_id": inputID, "answer": wordsOf(name), "wait_s": 0}
		sending.Go(func() { *verdicts[name] = l.deliver(token, "answer_job", answer) })
	}
	time.Sleep(randomDuration(random, 150*time.Millisecond))
	*verdicts["steer"] = l.deliver(rig.Token, "steer_job", rig.Args{"job_id": first.jobID, "text": wordsOf("steer"), "request_id": "s"})
	sending.Wait()
	l.await(&first)

	recalling := script{note: contextID + "/001"}
	args = rig.Args{"agent": "claude", "context_id": contextID, "wait_s": 0, "text": "[[note " + recalling.note + "]] [[recall]]"}
	second := l.submit("send_message", recalling, args)
	l.await(&second)
	if isSaved(first.result) && isSaved(second.result) {
		l.checkDiscussion(first, second.result.Output, verdicts)
	}
}

// wordsOf returns a message that the agent will recall. Its second word keeps the witness from taking it for a turn's note.
func wordsOf(name string) string { return "[[note said " + name + "]] [[wait 20ms]]" }

// awaitInput returns the ID of the job's input, or "" if the job has ended without anybody seeing one.
func (l *load) awaitInput(jobID string) string {
	type waited struct{ Done, Waiting []rig.Turn }
	args := rig.Args{"job_ids": []string{jobID}, "wait_s": 2}
	reply := callUntil(l, "wait_for_jobs", args, func(reply waited) bool { return len(reply.Done)+len(reply.Waiting) > 0 })
	if len(reply.Waiting) == 0 {
		return ""
	}
	return reply.Waiting[0].Input.ID
}

// deliver repeats a call until it is accepted or refused for good.
func (l *load) deliver(token, tool string, args rig.Args) verdict {
	outcome := accepted
	err := l.tryGateways(token, func(call toolCaller) error {
		err := call(tool, args, new(any))
		for words, refusal := range refusals {
			if err != nil && strings.Contains(err.Error(), words) {
				outcome = refusal
				return nil
			}
		}
		return err
	})
	if err != nil {
		l.t.Errorf("no outcome: %s %v never got through: %v", tool, args, err)
	}
	return outcome
}

// checkDiscussion sees that the agent has each accepted message once, unless the result says otherwise, and no other.
func (l *load) checkDiscussion(asked turn, recalled string, verdicts map[string]*verdict) {
	var errs []error
	for name, verdict := range verdicts {
		want := 0
		if *verdict == accepted && (name != "steer" || !strings.Contains(asked.result.Hint, "before it took message")) {
			want = 1
		}
		if got := strings.Count(recalled, "said "+name); got != want {
			errs = append(errs, fmt.Errorf("%s was %s, and the agent has it %d times", name, *verdict, got))
		}
		l.ended.addVerdict(*verdict)
	}
	answers := []verdict{*verdicts["one"], *verdicts["other"]}
	slices.Sort(answers)
	if !slices.Equal(answers, []verdict{accepted, beaten}) && !slices.Equal(answers, []verdict{expired, expired}) {
		errs = append(errs, fmt.Errorf("the two answers were %q", answers))
	}
	if *verdicts["stranger"] != notYours {
		errs = append(errs, fmt.Errorf("the stranger's answer was %s", *verdicts["stranger"]))
	}
	if err := errors.Join(errs...); err != nil {
		l.t.Errorf("wrong delivery: %s recalls %q after %+v: %v", asked.note, recalled, asked.result, err)
	}
}
