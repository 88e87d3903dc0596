package broker_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

const testRepo = "https://example.com/app"

// world is a broker in memory, with the test in the part of the workers. It remembers each blob that they write,
// and so knows what a chain consists of without asking the code under test.
type world struct {
	*broker.Broker
	t     rapid.TB
	ctx   context.Context
	store *memoryStore
	blobs *blobtest.Memory
	// interrupt, if set, is called between the broker's steps.
	interrupt interrupter
	collect   func(context.Context, time.Time) error

	written []*blob.Ref
	// needs has all the blobs that must be there to read from a head.
	needs map[blob.Ref][]*blob.Ref
}

func newWorld(ctx context.Context, t rapid.TB, messages *bus.Bus, adjustments ...func(*broker.Options)) *world {
	w := &world{t: t, ctx: ctx, store: newMemoryStore(), blobs: blobtest.NewMemory(), needs: map[blob.Ref][]*blob.Ref{}}
	interrupt := interrupter(func(ctx context.Context) {
		if w.interrupt != nil {
			w.interrupt(ctx)
		}
	})
	read := func(ctx context.Context, blobs blob.Store, head *blob.Ref) (*blob.Ref, []*blob.Ref, error) {
		if err := interrupt.step(ctx); err != nil {
			return nil, nil, err
		}
		return readLinks(ctx, blobs, head)
	}
	options := broker.Options{
		Lease:            time.Hour,
		QueueTime:        time.Hour,
		KeepJobs:         time.Hour,
		ConversationJobs: 100,
		PackLinks:        read,
		ChangeSetLinks:   read,
	}
	for _, adjust := range adjustments {
		adjust(&options)
	}
	parts := backend.Parts{Store: interruptedStore{Store: w.store, interrupt: interrupt}, Bus: messages}
	w.Broker = broker.New(&backend.Backend{Parts: parts}, options)
	w.UseBlobs(interruptedBlobs{Memory: w.blobs, interrupt: interrupt})
	w.collect = w.Collector()
	return w
}

func preparedBus(t *testing.T) *bus.Bus {
	messages := testenv.Bus(t)
	testenv.Must(t, messages.Prepare(t.Context()))
	return messages
}

func setUpWorld(t *testing.T, adjustments ...func(*broker.Options)) *world {
	t.Parallel()
	return newWorld(t.Context(), t, preparedBus(t), adjustments...)
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func address(id string) job.Address { return job.Address{Caller: "caller", Agent: "agent", ID: id} }

// message has no prompt, so that its job counts nothing against the quota.
func message(id string) broker.Submission {
	return broker.Submission{Conversation: address(id), Request: job.Request{Kind: job.KindTurn, OnWorkerLost: job.FailTurn}}
}

func forkOf(source, id string) broker.Submission {
	fork := message(id)
	fork.Fork = &broker.Fork{Source: address(source)}
	return fork
}

// write stores a blob, which needs those that it links to.
func (w *world) write(owner string, content links) *blob.Ref {
	encoded, err := json.Marshal(content)
	w.must(err)
	ref, err := blob.Write(w.ctx, w.blobs, owner, encoded)
	w.must(err)
	w.written = append(w.written, ref)
	w.needs[*ref] = slices.Concat([]*blob.Ref{ref}, content.Data, w.needed(content.Parent))
	return ref
}

func (w *world) needed(heads ...*blob.Ref) []*blob.Ref {
	var refs []*blob.Ref
	for _, head := range heads {
		if head != nil {
			refs = append(refs, w.needs[*head]...)
		}
	}
	return refs
}

// extend adds a pack to a chain.
func (w *world) extend(owner string, chain job.Chain) job.Chain {
	data := w.write(owner, links{})
	head := w.write(owner, links{Parent: chain.Head, Data: []*blob.Ref{data}})
	return job.Chain{Head: head, Packs: chain.Packs + 1, Stored: chain.Stored + head.Size + data.Size}
}

// addChangeSet adds a set that, like a real one, needs some of the last set's pieces but not that set itself.
func (w *world) addChangeSet(owner string, chain job.Chain) job.Chain {
	pieces := []*blob.Ref{w.write(owner, links{})}
	if last := w.needed(chain.Head); len(last) > 1 {
		pieces = append(pieces, last[1])
	}
	head := w.write(owner, links{Data: pieces})
	return job.Chain{Head: head, Packs: chain.Packs + 1, Stored: chain.Stored + head.Size + pieces[0].Size}
}

// neededBy returns the blobs that a restore of a checkpoint reads.
func (w *world) neededBy(checkpoint job.Checkpoint) []*blob.Ref {
	refs := w.needed(checkpoint.Transcript.Head, checkpoint.Files.Head, checkpoint.Home.Head, checkpoint.Changes.Head)
	for _, mount := range checkpoint.Bases {
		refs = append(refs, w.needed(mount.Base.Files.Head)...)
	}
	return refs
}

func (w *world) exists(ref *blob.Ref) bool {
	_, err := w.blobs.Open(w.ctx, ref).ReadAt(make([]byte, 1), 0)
	return err == nil
}

func (w *world) wantWhole(what string, refs []*blob.Ref) {
	w.t.Helper()
	for ref := range setOf(refs) {
		if !w.exists(&ref) {
			w.t.Fatalf("%s has lost a blob of %s", what, ref.Owner())
		}
	}
}

// wantStored sees that the blob store has exactly those blobs.
func (w *world) wantStored(groups ...[]*blob.Ref) {
	w.t.Helper()
	wanted := setOf(slices.Concat(groups...))
	for i, ref := range w.written {
		if w.exists(ref) != wanted[*ref] {
			w.t.Fatalf("blob %d, of %s: it is stored is %v, and it is held is %v", i, ref.Owner(), w.exists(ref), wanted[*ref])
		}
	}
}

func setOf(refs []*blob.Ref) map[blob.Ref]bool {
	set := map[blob.Ref]bool{}
	for _, ref := range refs {
		set[*ref] = true
	}
	return set
}

// sizeOf counts each blob once.
func sizeOf(groups ...[]*blob.Ref) int64 {
	var size int64
	for ref := range setOf(slices.Concat(groups...)) {
		size += ref.Size
	}
	return size
}

func (w *world) wantCounter(name string, want int64) {
	w.t.Helper()
	if got := w.store.counters[name]; got != want {
		w.t.Fatalf("%s is %d, want %d", name, got, want)
	}
}

// settle collects until nothing more is due, as if hours had passed for the paused workers.
func (w *world) settle() {
	w.t.Helper()
	later := time.Now().Add(3 * time.Hour)
	for range 200 {
		before := maps.Clone(w.store.entries)
		w.must(w.collect(w.ctx, later))
		if maps.EqualFunc(before, w.store.entries, func(a, b store.Entry) bool { return a.Version == b.Version }) {
			return
		}
	}
	w.t.Fatalf("the collector does not come to rest")
}

// wantNothingLeft sees that no blob, no count and no record is left but those of finished jobs.
func (w *world) wantNothingLeft() {
	w.t.Helper()
	w.settle()
	w.wantStored()
	w.wantCounter("stored/caller", 0)
	w.wantCounter("bases/caller", 0)
	for key := range w.store.entries {
		prefix, _, _ := strings.Cut(key, "/")
		if !slices.Contains([]string{"job", "jobs", "due", "context-job", "usage"}, prefix) {
			w.t.Fatalf("the store still has %s", key)
		}
	}
}

func (w *world) reset(ids ...string) {
	w.t.Helper()
	for _, id := range ids {
		_, err := w.Reset(w.ctx, address(id))
		w.must(err)
	}
}

// once runs interruption before the first of the broker's steps at which the condition holds.
func (w *world) once(condition func() bool, interruption func()) {
	w.interrupt = func(context.Context) {
		if condition() {
			w.interrupt = nil
			interruption()
		}
	}
}

// atEachStep runs a test for each n, with a function that has an interruption run before the broker's nth step from then on.
// It stops at the first n that the test does not reach.
func atEachStep(t *testing.T, test func(w *world, interruptWith func(func()))) {
	t.Parallel()
	messages := preparedBus(t)
	for n := 1; ; n++ {
		w := newWorld(t.Context(), t, messages)
		steps := 0
		test(w, func(interruption func()) {
			w.once(func() bool {
				steps++
				return steps == n
			}, interruption)
		})
		if steps < n {
			return
		}
	}
}

// idleTurns runs turns that store nothing.
func (w *world) idleTurns(id string, count int) {
	for range count {
		w.start(message(id)).finish()
	}
}

func (w *world) conversation(id string) *job.Conversation {
	w.t.Helper()
	c, err := w.Conversation(w.ctx, address(id))
	w.must(err)
	return c
}

// worker runs one job.
type worker struct {
	*broker.Claim
	world      *world
	checkpoint job.Checkpoint
	// committed are the chains that the worker began with, or has last saved in a step.
	committed job.Chains
}

// claim takes a job and begins it.
func (w *world) claim(ctx context.Context, work bus.Work) (*worker, error) {
	offer, err := w.Inspect(ctx, work)
	if err != nil {
		return nil, err
	}
	claim, err := offer.Claim(ctx, "worker", cold)
	if err != nil {
		return nil, err
	}
	checkpoint := claim.Conversation.Checkpoint
	if step := claim.Job.Step; step != nil && step.Checkpoint != nil {
		checkpoint = *step.Checkpoint
	}
	err = claim.Begin(ctx, job.Workspace{})
	return &worker{Claim: claim, world: w, checkpoint: checkpoint, committed: checkpoint.Chains()}, err
}

func (w *world) start(submission broker.Submission) *worker {
	w.t.Helper()
	j, _, err := w.Submit(w.ctx, submission)
	w.must(err)
	started, err := w.claim(w.ctx, workFor(j))
	w.must(err)
	return started
}

// turn runs a turn that adds to each chain, and returns its checkpoint.
func (w *world) turn(submission broker.Submission) job.Checkpoint {
	w.t.Helper()
	return w.start(submission).save().finish()
}

// save adds to each chain.
func (w *worker) save() *worker {
	uid := w.Conversation.UID
	w.checkpoint.Transcript = w.world.extend(broker.TranscriptOwner(uid), w.checkpoint.Transcript)
	w.checkpoint.Files = w.world.extend(broker.WorkspaceOwner(uid), w.checkpoint.Files)
	w.checkpoint.Home = w.world.extend(broker.WorkspaceOwner(uid), w.checkpoint.Home)
	w.checkpoint.Changes = w.world.addChangeSet(broker.ChangesOwner(uid), w.checkpoint.Changes)
	return w
}

// compact is save that begins the files' chain anew.
func (w *worker) compact() *worker {
	w.checkpoint.Files = job.Chain{}
	return w.save()
}

// mount finds the base with that key or stores it, as a real worker does, and puts it in the checkpoint.
func (w *worker) mount(ctx context.Context, key, lineage string) (job.Base, error) {
	base, found, err := w.HoldBase(ctx, key)
	if err == nil && !found {
		base, err = w.storeBase(ctx, key, lineage)
	}
	if err == nil {
		w.checkpoint.Bases = []job.Mount{{Base: base}}
	}
	return base, err
}

func (w *worker) storeBase(ctx context.Context, key, lineage string) (job.Base, error) {
	earlier, _, latestErr := w.HoldLatestBase(ctx, lineage)
	owner, ownerErr := w.NewBaseOwner(ctx)
	if err := errors.Join(latestErr, ownerErr); err != nil {
		return job.Base{}, err
	}
	owners := append(slices.Clone(earlier.Owners), owner)
	return w.AddBase(ctx, job.Base{Key: key, Repo: testRepo, Files: w.world.extend(owner, earlier.Files), Owners: owners}, lineage)
}

func (w *worker) mustMount(key, lineage string) job.Base {
	w.world.t.Helper()
	base, err := w.mount(w.world.ctx, key, lineage)
	w.world.must(err)
	return base
}

// step returns a step with the worker's checkpoint, which the caller is to commit.
func (w *worker) step() job.Step {
	w.checkpoint.Revision = job.NewToken()
	w.committed = w.checkpoint.Chains()
	return job.Step{Checkpoint: new(w.checkpoint), HasPrompt: true}
}

func (w *worker) saveStep() *worker {
	w.world.t.Helper()
	_, err := w.SaveStep(w.world.ctx, w.step(), nil)
	w.world.must(err)
	return w
}

func (w *worker) tryFinish(ctx context.Context) error {
	w.checkpoint.Revision = job.NewToken()
	outcome := broker.Outcome{State: job.Completed, Checkpoint: &w.checkpoint, Ran: true}
	if w.Conversation.OneShot {
		outcome.Checkpoint = nil
	}
	return w.Finish(ctx, outcome)
}

func (w *worker) finish() job.Checkpoint {
	w.world.t.Helper()
	w.world.must(w.tryFinish(w.world.ctx))
	return w.checkpoint
}
