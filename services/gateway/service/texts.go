package service

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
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
	if part == partDiff {
		return t.diffPage(ctx, j, scope, wanted)
	}
	whole, err := t.readPart(ctx, j, part)
	if err != nil {
		return api.TextPage{}, job.Errorf(job.StoreError, "the job's %s cannot be read now: %v", part, err)
	}
	if part == partOutput {
		t.results.markDelivered(ctx, conn, j)
	}
	page := wanted.of(whole)
	page.Status = statusName(j.State)
	return page, nil
}

func parseDiffScope(given string) (diff.Scope, error) {
	since, err := parseChoice("since", given, "turn", "start")
	if since == "start" {
		return diff.SinceStart, nil
	}
	return diff.Turn, err
}

func (t *Texts) readPart(ctx context.Context, j *job.Job, part string) (string, error) {
	switch {
	case part == partPrompt:
		return j.Request.Prompt.ReadText(ctx, t.blobs)
	case j.State.Final() && part == partEvents:
		return j.Result.Events.Read(ctx, t.blobs)
	case j.State.Final():
		return j.Result.Output.Read(ctx, t.blobs)
	}
	progress, err := t.events.read(ctx, j, 0)
	if part == partEvents {
		return job.EncodeEvents(progress.Events), err
	}
	return job.AgentText(progress.Events), err
}

// diffPage reads only the patches that the page needs, since a whole diff can be very large.
func (t *Texts) diffPage(ctx context.Context, j *job.Job, scope diff.Scope, wanted textRange) (api.TextPage, error) {
	if !j.State.Final() { // the diff is made when the turn ends
		return api.TextPage{Status: statusName(j.State)}, nil
	}
	changes := j.Result.Changes
	if changes == nil {
		return api.TextPage{}, errors.New(
			"this job has no diff: it ran in a folder outside git, git could not read its files, or no worker finished its turn")
	}
	fromOffset, err := diff.Read(ctx, t.blobs, changes, scope, wanted.offset, wanted.size.bytes)
	if err != nil {
		return api.TextPage{}, job.Errorf(job.StoreError, "the job's diff cannot be read now: %v", err)
	}
	text, length := wanted.size.cut(fromOffset, 0)
	page := api.TextPage{Text: text, Status: statusName(j.State), BaseCommit: changes.BaseCommit}
	if length > 0 {
		page.NextOffset = new(wanted.offset + length)
	}
	return page, nil
}

// Prompt returns the whole prompt of a job that Jobs or Turns has returned.
func (t *Texts) Prompt(ctx context.Context, j *job.Job) (string, error) {
	prompt, err := j.Request.Prompt.ReadText(ctx, t.blobs)
	if err != nil {
		return "", job.AsError(err, job.StoreError)
	}
	return prompt, nil
}

// Diff returns the whole diff of the turn of a job that Jobs or Turns has returned. The job must have changed files.
func (t *Texts) Diff(ctx context.Context, j *job.Job) (string, error) {
	patch, err := diff.ReadAll(ctx, t.blobs, j.Result.Changes, diff.Turn)
	if err != nil {
		return "", job.AsError(err, job.StoreError)
	}
	return patch, nil
}
