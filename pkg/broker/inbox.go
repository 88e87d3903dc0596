package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
)

// A job's inbox lies in its record, so a message and the job's end are committed in one order, which all processes see.
// This file has the caller's side, and mail.go the worker's.

const (
	// maxMessages and maxInboxBytes bound one turn's inbox. The answer to an input that is open always has room.
	maxMessages   = 200
	maxInboxBytes = 64 << 20
	// maxInlineMessageBytes is lower than maxInlineBytes, since a record may hold many messages.
	maxInlineMessageBytes = 512
	// maxQuotedChars is what is kept of an input that has been dealt with.
	maxQuotedChars = 200
)

var (
	// ErrTooLate means that the job has ended or is being stopped, and has not taken the message.
	ErrTooLate = errors.New("the turn has ended, so the message was not delivered")
	// ErrInboxFull means that a turn takes no more messages, and may ask no more.
	ErrInboxFull = job.Errorf(job.QuotaExceeded,
		"a turn takes at most %d messages and answers, with %d MiB in all: wait for its end, and send the next message",
		maxMessages, maxInboxBytes>>20)
)

// ClosedInputError means that an answer names an input that the job does not wait for.
type ClosedInputError struct {
	// Verdict is empty if the job has never had that input, or ended while it was open.
	Verdict job.Verdict
}

func (e *ClosedInputError) Error() string {
	switch e.Verdict {
	case "":
		return "the job waits for no input with this input_id: check_job_status says what it waits for"
	case job.Expired:
		return "the answer came too late (SHIM_INPUT_S), and the turn went on without it"
	}
	return fmt.Sprintf("this input was already %s by another call, which stands", e.Verdict)
}

// Posting is a steer or an answer that a caller sends.
type Posting struct {
	JobID     string
	RequestID string
	// Prompt is in memory.
	Prompt job.Prompt
	// InputID and Verdict are set for an answer.
	InputID string
	Verdict job.Verdict
}

// Posted is a message that a job's inbox has.
type Posted struct {
	// Job is as it was just after.
	Job *job.Job
	// Number is the message's place in the inbox, from 1.
	Number int
	// Joined says that the posting was a retry, and that the message is the first call's.
	Joined bool
}

// IsTakenBy reports whether a worker has taken the message, given a later state of its job.
func (p Posted) IsTakenBy(j *job.Job) bool { return j.Inbox.Taken >= p.Number }

// Post adds a message to an unfinished job's inbox.
func (b *Broker) Post(ctx context.Context, posting Posting) (Posted, error) {
	message := job.Message{
		ID:          job.NewToken(),
		RequestID:   posting.RequestID,
		Fingerprint: record.MessageFingerprint(posting.InputID, posting.Verdict, posting.Prompt),
		Prompt:      posting.Prompt,
		Verdict:     posting.Verdict,
	}
	if size := posting.Prompt.Size(); size > maxInlineMessageBytes || posting.Prompt.HasAttachments() {
		// The record first says that the job has blobs, so that they are deleted with it whatever comes of this call.
		early, err := b.editInbox(ctx, posting, message, func(_ *txn, j *job.Job) error { return reserveBytes(j, size) })
		if err != nil || early.Number > 0 {
			return early, err
		}
		if message.Prompt, err = b.storePrompt(ctx, early.Job.UID, posting.Prompt); err != nil {
			return Posted{}, err
		}
	}
	return b.editInbox(ctx, posting, message, func(t *txn, j *job.Job) error {
		t.addMessage(j, message)
		return nil
	})
}

// editInbox calls edit if the inbox would take the message, and does not have it yet.
func (b *Broker) editInbox(ctx context.Context, posting Posting, message job.Message, edit func(*txn, *job.Job) error) (Posted, error) {
	var posted Posted
	err := b.update(ctx, func(t *txn) error {
		j := t.job(posting.JobID)
		if j == nil {
			return ErrNotFound
		}
		number, err := findMessage(j, message)
		if err == nil && number == 0 {
			err = t.checkPosting(j, posting)
		}
		if err == nil && number == 0 {
			err = edit(t, j)
			number, _ = findMessage(j, message)
		}
		posted = Posted{Job: j, Number: number, Joined: number > 0 && j.Inbox.Messages[number-1].ID != message.ID}
		return err
	})
	return posted, err
}

// findMessage returns the number of the message, or of the one that it is a retry of, or else 0.
// An input has one answer, so the same answer again is always a retry.
func findMessage(j *job.Job, message job.Message) (int, error) {
	for i, earlier := range j.Inbox.Messages {
		hasSameName := message.RequestID != "" && earlier.RequestID == message.RequestID
		hasSameContent := earlier.Fingerprint == message.Fingerprint
		switch {
		case earlier.ID == message.ID, hasSameContent && (hasSameName || message.Verdict != ""):
			return i + 1, nil
		case hasSameName:
			return 0, ErrRequestIDReused
		}
	}
	return 0, nil
}

func (t *txn) checkPosting(j *job.Job, posting Posting) error {
	if posting.InputID != "" {
		return checkOpen(j, posting.InputID, t.now)
	}
	if j.State.Final() || j.Stop != nil {
		return ErrTooLate
	}
	if len(j.Inbox.Messages) >= maxMessages {
		return ErrInboxFull
	}
	if c := t.conversation(j.Conversation); c != nil && t.isRunByFirstRelease(c) {
		return errRunByFirstRelease
	}
	return nil
}

// checkOpen fails unless a job takes an answer to that input at that time.
func checkOpen(j *job.Job, inputID string, now time.Time) error {
	if open := j.Awaits(); open != nil && open.ID == inputID {
		if now.Before(open.ExpiresAt) {
			return nil
		}
		return &ClosedInputError{Verdict: job.Expired}
	}
	for _, message := range j.Inbox.Messages {
		if message.Closes(inputID) {
			return &ClosedInputError{Verdict: message.Verdict}
		}
	}
	if j.State.Final() || j.Stop != nil {
		return ErrTooLate
	}
	return &ClosedInputError{}
}

func reserveBytes(j *job.Job, size int64) error {
	if j.Inbox.Bytes+size > maxInboxBytes {
		return ErrInboxFull
	}
	j.Inbox.Bytes += size
	return nil
}

// addMessage closes the open input if the message has a verdict. A turn that has given its slot back then goes on.
func (t *txn) addMessage(j *job.Job, message job.Message) {
	if message.Verdict != "" {
		message.Input = j.Inbox.Open
		j.Inbox.Open = nil
		j.Inbox.ChangedAt = t.now
		j.Inbox.Waited += max(t.now.Sub(message.Input.AskedAt), 0)
	}
	j.Inbox.Messages = append(slices.Clone(j.Inbox.Messages), message)
	if message.Verdict != "" && j.State == job.Deferred {
		t.dispatch(j)
	}
}

// expireInput closes the open input if its time is up, and reports whether it has.
func (t *txn) expireInput(j *job.Job) bool {
	open := j.Inbox.Open
	if open == nil || t.now.Before(open.ExpiresAt) {
		return false
	}
	t.addMessage(j, job.Message{ID: job.NewToken(), Verdict: job.Expired})
	return true
}

// shortenInputs keeps the record small. It is called once the agent has had the replies.
func shortenInputs(j *job.Job) {
	j.Inbox.Messages = slices.Clone(j.Inbox.Messages)
	for i, message := range j.Inbox.Messages[:j.Inbox.Taken] {
		if message.Input != nil {
			short := *message.Input
			short.Text = job.CutChars(short.Text, maxQuotedChars)
			short.Preface = ""
			short.Options = nil
			j.Inbox.Messages[i].Input = &short
		}
	}
}

// closeInbox is called as a job ends. It tells the caller of the messages that came too late.
func closeInbox(j *job.Job) {
	j.Inbox.Open = nil
	shortenInputs(j)
	isCallers := func(message job.Message) bool { return message.Verdict != job.Expired }
	if slices.ContainsFunc(j.Inbox.Messages[j.Inbox.Taken:], isCallers) {
		note := fmt.Sprintf("The turn ended before it took message %d, so the agent has neither that nor any later one.", j.Inbox.Taken+1)
		j.Result.Notes = append(slices.Clone(j.Result.Notes), note)
	}
}
