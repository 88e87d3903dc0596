package run

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/run/history"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// stepStore stores a running turn's files and transcript. It implements steps.Turn.
type stepStore struct {
	env   env
	watch workspace.Watch
	// sent is the latest attempt's.
	sent atomic.Pointer[sentPrompt]

	// checkpoint has the files as they were last stored, and the session as it was before the turn.
	checkpoint job.Checkpoint
	// soFar is the session with as much of the turn as is stored. It is nil while that is nothing.
	soFar *job.SavedSession
	// bytes is how much the steps have written.
	bytes int64
	// isBehind says that the last step failed for a reason that waiting does not mend.
	isBehind bool
	// isUnchanged says that the last step has found the files as they were before the turn.
	isUnchanged atomic.Bool
}

// sentPrompt is what the steps need to know of the CLI that has been given the prompt.
type sentPrompt struct {
	cli        *launcher.CLI
	sessionID  string
	attempt    history.Attempt
	transcript *workspace.TranscriptWatch
	tail       *workspace.TranscriptTail
}

func newStepStore(e env, watch workspace.Watch, checkpoint job.Checkpoint) *stepStore {
	s := &stepStore{env: e, watch: watch, checkpoint: checkpoint}
	if e.job.resumes.hasPrompt() {
		s.soFar = new(history.Session(checkpoint))
		s.checkpoint = history.Reopen(checkpoint)
	}
	return s
}

func (s *stepStore) Locate(ctx context.Context) (start, head string) { return s.watch.Locate(ctx) }

func (s *stepStore) ReadTranscript(visit func(line []byte)) { s.sent.Load().tail.Read(visit) }

// MarkUnsaved has the next save look at every file, as one does after a save that failed.
func (s *stepStore) MarkUnsaved() { s.checkpoint.Unsaved = true }

func (s *stepStore) Progress() ([]job.Event, job.Usage) {
	events := s.env.job.Events.All()
	usage := s.sent.Load().cli.ProxiedUsage()
	for _, event := range events {
		usage.Add(event.Usage)
	}
	return events, usage
}

func (s *stepStore) Save(ctx context.Context, step job.Step, withTranscript bool) (_ job.Step, err error) {
	ctx, span := telemetry.Start(ctx, "save step", trace.SpanKindInternal)
	bytesBefore := s.bytes
	s.isUnchanged.Store(false)
	defer func() {
		span.SetAttributes(attribute.Int64("agentshim.checkpoint.bytes", s.bytes-bytesBefore))
		telemetry.End(span, err)
		s.isBehind = err != nil && ctx.Err() == nil && !errors.Is(err, blob.ErrNoAnswer)
	}()

	var transcript savedTranscript
	var saving sync.WaitGroup
	if withTranscript {
		saving.Go(func() { transcript = s.saveTranscript(ctx) })
	}
	files, err := saveWorkspace(ctx, s.env, s.checkpoint, true, s.watch.SaveStep)
	saving.Wait()
	s.bytes += files.Bytes + transcript.Bytes
	s.checkpoint = files.Checkpoint
	s.checkpoint.Unsaved = err != nil
	if err := cmp.Or(err, transcript.err); err != nil {
		return step, err
	}

	step.Checkpoint = new(s.stepCheckpoint(withTranscript))
	step.HasPrompt = s.soFar != nil
	step.Changes = cmp.Or(s.wholeChanges(files), step.Changes)
	s.isUnchanged.Store(files.Changes != nil && len(files.Changes.Files) == 0)
	return step, nil
}

func (s *stepStore) saveTranscript(ctx context.Context) savedTranscript {
	sent := s.sent.Load()
	if sent.transcript.DiskHasFilled() {
		return savedTranscript{err: workspace.ErrDiskFull}
	}
	ws := s.env.entry.Workspace
	saved := saveTranscript(ctx, ws, s.transcriptChain(sent.attempt.From.Transcript))
	if saved.err == nil {
		s.soFar = &job.SavedSession{SessionID: sent.sessionID, Transcript: saved.Chain, WorkspacePath: ws.Path()}
	}
	return saved
}

// transcriptChain returns the chain that the transcript's next save goes on from, given that from before the turn.
func (s *stepStore) transcriptChain(before job.Chain) job.Chain {
	if s.soFar == nil {
		return before
	}
	return s.soFar.Transcript
}

// stepCheckpoint returns what the conversation's checkpoint would be if the turn ended here.
func (s *stepStore) stepCheckpoint(hasWholeTranscript bool) job.Checkpoint {
	checkpoint := s.checkpoint
	if s.soFar != nil {
		checkpoint, _ = s.accept(checkpoint)
		checkpoint = history.KeepSoFar(checkpoint, s.env.model(), *s.soFar)
		checkpoint.History.CLIVersion = s.env.key.Launcher.KnownVersion()
		checkpoint.Notice = "" // The agent has been told.
	}
	checkpoint.History.Rewound = !hasWholeTranscript
	checkpoint.Revision = job.NewToken()
	return checkpoint
}

// wholeChanges returns a save's changes, with the size of all that the turn has stored of them.
func (s *stepStore) wholeChanges(saved workspace.Saved) *job.Changes {
	if saved.Changes != nil && saved.Changes.Head != nil {
		saved.Changes.Stored = max(saved.Checkpoint.Changes.Stored-s.env.job.before.Changes.Stored, saved.Changes.Stored)
	}
	return saved.Changes
}

// accept is history.Accept for the latest attempt, unless an earlier process has done that.
func (s *stepStore) accept(checkpoint job.Checkpoint) (job.Checkpoint, []string) {
	if s.env.job.resumes.hasPrompt() {
		return checkpoint, nil
	}
	return history.Accept(checkpoint, s.sent.Load().attempt)
}

// mayUseLastStep reports whether a turn whose last save has failed may go on from the step before.
// If the saves fail for good, that step may be very old, and the work is better left on this disk.
func (s *stepStore) mayUseLastStep() bool {
	return s.env.job.Record.Request.OutlivesWorker() && !s.isBehind
}

// forLastSave returns the checkpoint that the turn's last save goes on from. The caller has yet to hear what the steps left out.
func (s *stepStore) forLastSave() job.Checkpoint {
	checkpoint := s.checkpoint
	checkpoint.LeftOut = s.env.job.before.LeftOut
	return checkpoint
}
