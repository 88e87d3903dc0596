package broker_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
)

func TestNoOrderOfStepsLosesAHeldBlobOrKeepsAnother(t *testing.T) { checkHistories(t, 1) }

func TestSlowNoOrderOfStepsLosesAHeldBlobOrKeepsAnother(t *testing.T) { checkHistories(t, 25) }

// checkHistories plays that many random histories in each of rapid's checks.
// Between any two steps of an operation, the model may run whole other operations, or end the operation as a crash would.
func checkHistories(t *testing.T, count int) {
	t.Parallel()
	testenv.SeedRapid(t)
	messages := preparedBus(t)
	rapid.Check(t, func(rt *rapid.T) {
		for range count {
			m := &holdsModel{world: newWorld(t.Context(), rt, messages), t: rt, lineages: map[string]string{}}
			m.play()
		}
	})
}

var conversationIDs = []string{"a", "b", "c", "d"}

type holdsModel struct {
	*world
	t *rapid.T
	// idle are the workers that are not in the middle of a call. Some have lost their jobs, and do not know.
	idle []*worker
	// resetting are the conversations that are being reset. No turn begins in them, since the reset would wait for it.
	resetting []string
	// crashes has a function for each operation under way, which ends it. The innermost is last.
	crashes []context.CancelFunc
	// lineages has the lineage that each base was added with, by its owner.
	lineages map[string]string
}

func (m *holdsModel) play() {
	m.interrupt = m.maybeInterrupt
	for range 45 {
		m.operate()
		m.wantHeldBlobsWhole()
	}
	m.interrupt = nil
	m.endAllJobs()
	m.settle()
	m.wantOnlyHeldBlobs()
	m.reset(conversationIDs...)
	m.wantNothingLeft()
}

// oneIn is true once in that many draws. rapid favours small numbers, and shrinks towards them.
func (m *holdsModel) oneIn(n int) bool {
	return rapid.Uint64().Draw(m.t, "luck")%uint64(n) == uint64(n-1)
}

func pickFrom[T any](m *holdsModel, choices []T) T {
	return choices[rapid.Uint64().Draw(m.t, "choice")%uint64(len(choices))]
}

func (m *holdsModel) maybeInterrupt(ctx context.Context) {
	switch {
	case ctx.Err() != nil || ctx.Value(m) == nil:
		// The operation has crashed, or this is the test's own look at the records.
	case m.oneIn(61):
		m.crashes[len(m.crashes)-1]()
	case len(m.crashes) == 1 && m.oneIn(7):
		for range 1 + pickFrom(m, []int{0, 1, 2}) {
			m.operate()
		}
	}
}

// operate runs one operation, which may fail for many good reasons. The checks go by the records that it leaves.
func (m *holdsModel) operate() {
	ctx, crash := context.WithCancel(context.WithValue(m.ctx, m, true))
	defer crash()
	m.crashes = append(m.crashes, crash)
	defer func() { m.crashes = m.crashes[:len(m.crashes)-1] }()

	operations := []func(context.Context){
		m.runTurn, m.runTurn, m.runTurn, m.startTurn, m.goOn, m.goOn,
		m.runManyTurns, m.resetOne, m.resetOne, m.sweep, m.sweep, m.loseWorker,
		m.startTurn, m.takeSteps, m.takeSteps, m.handOver, m.resume, m.resume, m.killOne, m.rewindOne, m.rewindOne,
	}
	pickFrom(m, operations)(ctx)
}

func (m *holdsModel) drawSubmission() broker.Submission {
	id := pickFrom(m, conversationIDs)
	submission := message(id)
	if !m.oneIn(4) {
		submission.Request.OnWorkerLost = job.ContinueTurn
	}
	_, err := m.Conversation(m.ctx, submission.Conversation)
	submission.CreateNew = err == nil && m.oneIn(5)
	if (err != nil || submission.CreateNew) && m.oneIn(2) {
		submission.Fork = &broker.Fork{Source: address(pickFrom(m, conversationIDs))}
		if m.oneIn(2) {
			submission.Fork.Turn = m.pickTurn(submission.Fork.Source)
		}
	}
	if submission.Fork != nil && m.oneIn(5) {
		submission.Request.Kind = job.KindReview
		submission.Conversation.ID = job.NewToken()
	}
	return submission
}

// begin submits a job, and returns a worker with the conversation's first job, or nil.
func (m *holdsModel) begin(ctx context.Context, submission broker.Submission) *worker {
	_, _, _ = m.Submit(ctx, submission)
	return m.claimFirst(ctx, submission.Conversation)
}

// claimFirst returns a worker with a conversation's first job, or nil.
func (m *holdsModel) claimFirst(ctx context.Context, address job.Address) *worker {
	c, err := m.Conversation(m.ctx, address)
	if err != nil || len(c.Jobs) == 0 || slices.Contains(m.resetting, c.Address.ID) {
		return nil
	}
	m.resetting = append(m.resetting, c.Address.ID) // which also keeps a reset from beginning
	defer func() { m.resetting = m.resetting[:len(m.resetting)-1] }()
	started, err := m.claim(ctx, bus.Work{JobID: c.Jobs[0], Conversation: c.Address})
	if err != nil {
		return nil
	}
	return started
}

func (m *holdsModel) startTurn(ctx context.Context) {
	if w := m.begin(ctx, m.drawSubmission()); w != nil {
		if m.oneIn(2) {
			m.work(ctx, w)
		}
		m.idle = append(m.idle, w)
	}
}

func (m *holdsModel) runTurn(ctx context.Context) {
	if w := m.begin(ctx, m.drawSubmission()); w != nil {
		m.work(ctx, w)
		_ = w.tryFinish(ctx)
	}
}

// runManyTurns pushes a conversation's present checkpoints out of its ring. Nothing interrupts it.
func (m *holdsModel) runManyTurns(context.Context) {
	if len(m.crashes) > 1 || !m.oneIn(2) {
		return
	}
	id := pickFrom(m, conversationIDs)
	for range 19 {
		w := m.begin(m.ctx, message(id))
		if w == nil {
			return
		}
		m.must(w.tryFinish(m.ctx))
	}
}

// work does what a turn does before it ends.
func (m *holdsModel) work(ctx context.Context, w *worker) {
	if len(w.checkpoint.Bases) == 0 && m.oneIn(2) {
		m.mountBase(ctx, w)
	}
	switch {
	case w.Conversation.OneShot:
	case m.oneIn(3):
		w.compact()
	default:
		w.save()
	}
}

func (m *holdsModel) mountBase(ctx context.Context, w *worker) {
	key := pickFrom(m, []string{"main-1", "main-2", "main-3", "chosen"})
	lineage := ""
	if strings.HasPrefix(key, "main") {
		lineage = "main"
	}
	base, err := w.mount(ctx, key, lineage)
	if err != nil {
		return
	}
	m.lineages[base.Owners[0]] = lineage
	if m.oneIn(11) {
		_ = w.WithdrawBase(ctx, base)
	}
}

// wake takes a worker from the idle ones, and has it work unless it has work that is not committed. It returns nil if none is idle.
func (m *holdsModel) wake(ctx context.Context, work func(context.Context, *worker)) *worker {
	if len(m.idle) == 0 {
		return nil
	}
	w := pickFrom(m, m.idle)
	m.idle = slices.DeleteFunc(m.idle, func(other *worker) bool { return other == w })
	if w.checkpoint.Chains() == w.committed {
		work(ctx, w)
	}
	return w
}

// goOn lets a worker that had paused end its turn.
func (m *holdsModel) goOn(ctx context.Context) {
	if w := m.wake(ctx, m.work); w != nil {
		_ = w.tryFinish(ctx)
	}
}

// workOnStep is work before a step, for which a one-shot job stores packs too.
func (m *holdsModel) workOnStep(ctx context.Context, w *worker) {
	m.work(ctx, w)
	if w.Conversation.OneShot {
		w.save()
	}
}

// takeSteps has a worker save a few steps. One that fails to has crashed, or has learnt that the job is gone.
func (m *holdsModel) takeSteps(ctx context.Context) {
	w := m.wake(ctx, m.workOnStep)
	for w != nil {
		if _, err := w.SaveStep(ctx, w.step(), nil); err != nil {
			return
		}
		if m.oneIn(2) {
			m.idle = append(m.idle, w)
			return
		}
		m.workOnStep(ctx, w)
	}
}

func (m *holdsModel) handOver(ctx context.Context) {
	if w := m.wake(ctx, m.workOnStep); w != nil {
		step := w.step()
		step.Closed = true
		_ = w.HandOver(ctx, broker.Move{Cause: job.Drained, Step: step})
	}
}

// pickJob returns one of the unfinished jobs that meet the condition, or nil.
func (m *holdsModel) pickJob(condition func(*job.Job) bool) *job.Job {
	jobs := slices.DeleteFunc(m.jobs(), func(j *job.Job) bool { return !condition(j) })
	if len(jobs) == 0 {
		return nil
	}
	slices.SortFunc(jobs, func(a, b *job.Job) int { return a.AcceptedAt.Compare(b.AcceptedAt) }) // so that a seed repeats
	return pickFrom(m, jobs)
}

// resume has a new worker go on with an interrupted turn.
func (m *holdsModel) resume(ctx context.Context) {
	if j := m.pickJob((*job.Job).IsInterrupted); j != nil {
		if w := m.claimFirst(ctx, j.Conversation); w != nil {
			m.idle = append(m.idle, w)
		}
	}
}

// killOne ends a turn that is between workers.
func (m *holdsModel) killOne(ctx context.Context) {
	if j := m.pickJob((*job.Job).IsInterrupted); j != nil {
		_, _ = m.Kill(ctx, j.ID, &job.Error{Code: job.Killed})
	}
}

// loseWorker takes a job from a worker as the rescuer would. The worker does not learn of that.
func (m *holdsModel) loseWorker(ctx context.Context) {
	if j := m.pickJob(func(j *job.Job) bool { return j.State.Leased() }); j != nil {
		_ = m.TakeBack(ctx, j.ID)
	}
}

func (m *holdsModel) resetOne(ctx context.Context) {
	id := pickFrom(m, conversationIDs)
	isRunning := slices.ContainsFunc(m.jobs(), func(j *job.Job) bool { return j.Conversation.ID == id && j.State.Leased() })
	if isRunning || slices.Contains(m.resetting, id) {
		return
	}
	m.resetting = append(m.resetting, id)
	defer func() { m.resetting = m.resetting[:len(m.resetting)-1] }()
	_, _ = m.Reset(ctx, address(id))
}

// pickTurn returns one of a conversation's turns, which may no longer be kept.
func (m *holdsModel) pickTurn(address job.Address) int {
	c, err := m.Conversation(m.ctx, address)
	if err != nil {
		return 1
	}
	return max(c.Turns-pickFrom(m, []int{0, 1, 2, 19, 20}), 1)
}

func (m *holdsModel) rewindOne(ctx context.Context) {
	rewound := address(pickFrom(m, conversationIDs))
	_, _ = m.Rewind(ctx, rewound, m.pickTurn(rewound))
}

func (m *holdsModel) sweep(ctx context.Context) {
	collect := m.collect
	if len(m.crashes) > 1 {
		collect = m.Collector() // one process does not make two passes at once
	}
	err := collect(ctx, time.Now().Add(time.Millisecond))
	if err != nil && ctx.Err() == nil && !errors.Is(err, blob.ErrDamaged) {
		m.t.Fatalf("collect: %v", err)
	}
}

func recordsUnder[T any](m *holdsModel, prefix string) []*T {
	var records []*T
	for key, entry := range m.store.entries {
		if strings.HasPrefix(key, prefix) {
			value := new(T)
			m.must(record.Decode(entry.Value, value))
			records = append(records, value)
		}
	}
	return records
}

// jobs returns the unfinished jobs.
func (m *holdsModel) jobs() []*job.Job {
	var jobs []*job.Job
	for _, c := range recordsUnder[job.Conversation](m, "context/") {
		for _, id := range c.Jobs {
			j, err := m.Job(m.ctx, id)
			m.must(err)
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// heldBlobs returns the blobs that conversations and unfinished jobs may yet read.
func (m *holdsModel) heldBlobs() []*blob.Ref {
	var held []*blob.Ref
	for _, c := range recordsUnder[job.Conversation](m, "context/") {
		held = append(held, m.neededBy(c.Checkpoint)...)
		held = append(held, m.needed(c.Inherited.Chains.Changes.Head)...) // its first jobs may refer to that
		for turn := max(1, c.Turns-20); turn <= c.Turns; turn++ {
			if checkpoint, err := m.CheckpointAfter(m.ctx, c.Address, turn); err == nil {
				held = append(held, m.neededBy(checkpoint)...)
			}
		}
	}
	for _, j := range m.jobs() {
		if j.Replacement != nil {
			held = append(held, m.neededBy(j.Replacement.Checkpoint)...)
		}
		if j.Step != nil && j.Step.Checkpoint != nil {
			held = append(held, m.neededBy(*j.Step.Checkpoint)...)
		}
		for _, w := range m.idle {
			if w.Job.FencingToken == j.FencingToken {
				held = append(held, m.neededBy(w.checkpoint)...)
			}
		}
	}
	return held
}

func (m *holdsModel) wantHeldBlobsWhole() { m.wantWhole("a conversation or a job", m.heldBlobs()) }

// endAllJobs takes each job from its worker, and stops it.
func (m *holdsModel) endAllJobs() {
	for _, j := range m.jobs() {
		_, err := m.Kill(m.ctx, j.ID, &job.Error{Code: job.Killed})
		m.must(err)
		m.must(m.TakeBack(m.ctx, j.ID))
	}
}

// wantOnlyHeldBlobs sees that the store has what is held and no more, and that the caller's counters say the same.
func (m *holdsModel) wantOnlyHeldBlobs() {
	held := m.heldBlobs()
	// A living conversation holds all its change sets, and counts those of the turns that it has committed.
	var changeSets []*blob.Ref
	var changeSetBytes int64
	for _, c := range recordsUnder[job.Conversation](m, "context/") {
		changeSetBytes += c.Checkpoint.Changes.Stored - c.Inherited.Chains.Changes.Stored
		for _, ref := range m.written {
			if ref.Owner() == broker.ChangesOwner(c.UID) {
				changeSets = append(changeSets, ref)
			}
		}
	}
	m.wantStored(held, changeSets)

	isChangeSet := setOf(changeSets)
	var counted, shared []*blob.Ref
	for _, ref := range held {
		lineage, isKnownBase := m.lineages[ref.Owner()]
		isBase := strings.HasPrefix(ref.Owner(), "base-")
		switch {
		case isBase && (lineage != "" || !isKnownBase): // one that no turn has mounted is held by a later one of its lineage
			shared = append(shared, ref)
		case !isChangeSet[*ref]:
			counted = append(counted, ref)
		}
	}
	m.wantCounter("stored/caller", sizeOf(counted)+changeSetBytes)
	m.wantCounter("bases/caller", sizeOf(shared))
}
