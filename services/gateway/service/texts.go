package service

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// The parts of a job that can be read.
const (
	partOutput = "output"
	partDiff   = "diff"
	partEvents = "events"
	partPrompt = "prompt"
)

// Texts reads a job's prompt, output, events and diff.
type Texts struct {
	jobs    *Jobs
	results *Results
	events  *eventReader
	blobs   blob.Store
}

// Read returns one page of one part of a job. Reading a finished job's output counts as its delivery.
func (t *Texts) Read(ctx context.Context, conn Connection, args api.ReadJob) (api.TextPage, error) {
	j, err := t.jobs.Find(ctx, conn, args.JobID)
	if err != nil {
		return api.TextPage{}, err
	}
	part, partErr := parseChoice("part", args.Part, partOutput, partDiff, partEvents, partPrompt)
	scope, scopeErr := parseDiffScope(args.Since)
	wanted, rangeErr := parseTextRange(conn, args.TextRange)
	if err := errors.Join(partErr, scopeErr, rangeErr); err != nil {
		return api.TextPage{}, err
	}
	if part == partDiff && j.State.Final() && j.Result.Changes == nil {
		return api.TextPage{}, errors.New(
			"this job has no diff: it ran in a folder outside git, git could not read its files, or no worker finished its turn")
	}
	page, err := reserving(ctx, func(memory *budget.Reservation) (api.TextPage, error) {
		if part == partDiff {
			return t.diffPage(ctx, memory, j, scope, wanted)
		}
		return t.textPage(ctx, memory, j, part, wanted)
	})
	if err != nil {
		return api.TextPage{}, unreadable(err, "the job's %s", part)
	}
	if part == partOutput {
		t.results.markDelivered(ctx, conn, j)
	}
	page.Status = statusName(j)
	return page, nil
}

func parseDiffScope(given string) (diff.Scope, error) {
	since, err := parseChoice("since", given, "turn", "start")
	if since == "start" {
		return diff.SinceStart, nil
	}
	return diff.Turn, err
}

func (t *Texts) textPage(ctx context.Context, memory *budget.Reservation, j *job.Job, part string, wanted textRange) (api.TextPage, error) {
	switch {
	case part == partPrompt:
		return wanted.readText(ctx, memory, t.blobs, j.Request.Prompt.Texts()...)
	case j.State.Final() && part == partEvents:
		return wanted.readText(ctx, memory, t.blobs, j.Result.EventTexts()...)
	case j.State.Final():
		return wanted.readText(ctx, memory, t.blobs, j.Result.Output)
	}
	render := job.EncodeEvents
	if part == partOutput {
		render = new(agentText).next
	}
	reserved := replyCopies*eventPageBytes + readerBytes(sizeOf(j.Step.EventTexts()))
	if err := memory.Grow(reserved); err != nil {
		return api.TextPage{}, err
	}
	defer memory.Shrink(reserved)
	return wanted.read(memory, eventPageBytes, func(p *pager) error {
		return t.events.soFar(ctx, j, func(events []job.Event) bool {
			_, _ = io.WriteString(p, render(events)) // a pager never fails
			return !p.IsFull()
		})
	})
}

// agentText is job.AgentText for events that come a page at a time.
type agentText struct {
	// last has the last text so far and one event of each kind since, which is all that the next text depends on.
	last []job.Event
}

func (a *agentText) next(events []job.Event) string {
	known := job.AgentText(a.last)
	text := job.AgentText(slices.Concat(a.last, events))[len(known):]
	for _, event := range events {
		if event.Kind == job.EventText && event.Text != "" {
			a.last = []job.Event{event}
		} else if !slices.ContainsFunc(a.last, func(seen job.Event) bool { return seen.Kind == event.Kind }) {
			a.last = append(a.last, event)
		}
	}
	return text
}

// diffPage reads only the patches that the page needs, since a whole diff can be very large.
func (t *Texts) diffPage(
	ctx context.Context, memory *budget.Reservation, j *job.Job, scope diff.Scope, wanted textRange,
) (api.TextPage, error) {
	changes := changesOf(j)
	if changes == nil { // the turn has saved no step yet
		return api.TextPage{}, nil
	}
	patch, reserved, err := t.openPatch(ctx, memory, changes, scope)
	if err != nil {
		return api.TextPage{}, err
	}
	defer memory.Shrink(reserved)
	page, err := wanted.read(memory, patch.Size(), func(p *pager) error { return patch.Write(p) })
	page.BaseCommit = changes.BaseCommit
	page.Bases = changes.Bases
	return page, err
}

// openPatch also returns how much it has added to memory.
func (t *Texts) openPatch(
	ctx context.Context, memory *budget.Reservation, changes *job.Changes, scope diff.Scope,
) (patch diff.Patch, reserved int64, err error) {
	patch, err = diff.Open(ctx, t.blobs, changes, scope, func(bytes int64) error {
		reserved += bytes
		return memory.Grow(bytes)
	})
	return patch, reserved, err
}

// longestWhole is the size up to which a Whole is read at once, and so needs no memory for a stream.
const longestWhole = 64 << 10

// Whole is a text that a reply holds in full, however long it is.
type Whole struct {
	Text string
	// Write, if set, takes the place of Text. It streams a long text, in memory that has been reserved.
	Write func(io.Writer) error
}

// readWhole takes a text's size, and the memory that has been reserved for writing it.
func readWhole(memory *budget.Reservation, size, reserved int64, write func(io.Writer) error) (Whole, error) {
	if size > longestWhole {
		return Whole{Write: write}, nil
	}
	var text strings.Builder
	if err := write(&text); err != nil {
		return Whole{}, job.AsError(err, job.StoreError)
	}
	memory.Shrink(reserved)
	return Whole{Text: text.String()}, memory.Grow(replyBytes(text.String()))
}

// Prompt returns the text of the prompt, or of a message, of a job that Jobs or Turns has returned.
func (t *Texts) Prompt(ctx context.Context, memory *budget.Reservation, prompt job.Prompt) (Whole, error) {
	texts := prompt.Texts()
	size := sizeOf(texts)
	if err := memory.Grow(readerBytes(size)); err != nil {
		return Whole{}, err
	}
	return readWhole(memory, size, readerBytes(size), func(out io.Writer) error { return writeTexts(ctx, t.blobs, out, texts) })
}

// Diff returns the diff of the turn of a job that Jobs or Turns has returned. The job must have changed files.
func (t *Texts) Diff(ctx context.Context, memory *budget.Reservation, j *job.Job) (Whole, error) {
	patch, reserved, err := t.openPatch(ctx, memory, j.Result.Changes, diff.Turn)
	if err != nil {
		return Whole{}, job.AsError(err, job.StoreError)
	}
	return readWhole(memory, patch.Size(), reserved, patch.Write)
}
