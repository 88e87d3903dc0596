package broker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

// rememberedCallers bounds the callers whose last turn a Scheduler remembers. One that it has forgotten counts as new.
const rememberedCallers = 1024

// ErrOverShare means that a job must wait, since its caller runs as many of the agent's jobs as one caller may.
var ErrOverShare = errors.New("the caller has its share of the workers")

// Scheduler shares an agent's workers among its callers. Each worker has its own. It is safe for concurrent use.
//
// Two rules do that. A free slot goes to the waiting caller who runs the fewest of the agent's jobs (Choose).
// And no caller takes the slots that its jobs reserve for others (Claim), so a newcomer need not wait out long turns.
type Scheduler struct {
	broker *Broker
	agent  string
	worker Worker
	// capacity returns how many jobs all of the agent's workers run at once.
	capacity func() int
	holders  *holderList

	mu sync.Mutex
	// claims counts this worker's claims, and lastClaim has the number of each caller's latest.
	claims    int64
	lastClaim *simplelru.LRU[string, int64]
	// passedOver has the keys of the holders that Choose leaves to others, until the sweeper dispatches them again.
	passedOver map[string]bool
	// unclaimable has the IDs of the jobs whose claims have failed since the last Choose.
	unclaimable map[string]bool
}

// NewScheduler returns a scheduler for one worker. It calls capacity, which must not block, only for jobs that reserve slots.
func (b *Broker) NewScheduler(agent string, worker Worker, capacity func() int) *Scheduler {
	lastClaim, _ := simplelru.NewLRU[string, int64](rememberedCallers, nil) // It fails only for a size of 0.
	return &Scheduler{
		broker:      b,
		agent:       agent,
		worker:      worker,
		capacity:    capacity,
		holders:     &holderList{broker: b, agent: agent},
		lastClaim:   lastClaim,
		passedOver:  map[string]bool{},
		unclaimable: map[string]bool{},
	}
}

// Choice is what a worker should do with a free slot.
type Choice struct {
	// Work is the job to take. It is nil if all that wait have callers who have their shares.
	Work *bus.Work
	// KeepNext says that the job which was next in line is still waiting, so its message must be kept.
	KeepNext bool
}

// Choose picks a job for a free slot, given the one that is next in line. Taken has the callers of the worker's jobs by job ID,
// since the store does not yet show those that are being claimed.
//
// Among callers who run equally many, it picks the one whom this worker has served least recently. Going by the age of their jobs
// would let one caller's backlog keep a single slot for good.
func (s *Scheduler) Choose(ctx context.Context, next bus.Work, taken map[string]string) Choice {
	holders, err := s.holders.read(ctx)
	if err != nil {
		return Choice{Work: &next} // Its claim will report the error.
	}
	running := countRunning(holders, taken)
	passedOver := s.updatePassedOver(holders)
	nextWaits := false
	nextMayStart := false
	var candidates []*holder
	for key, h := range holders {
		if _, isTaken := taken[h.jobID]; isTaken || h.leased {
			continue
		}
		isNext := h.jobID == next.JobID
		nextWaits = nextWaits || isNext
		if s.hasShare(h.reservedSlots, running[h.conversation.Caller]) {
			continue
		}
		nextMayStart = nextMayStart || isNext
		if isNext || (!passedOver[key] && s.mayTakeUnasked(ctx, key, h)) {
			candidates = append(candidates, h)
		}
	}
	if len(candidates) == 0 {
		if nextWaits {
			return Choice{KeepNext: true}
		}
		return Choice{Work: &next} // Most likely it has been claimed or stopped, but only a claim can tell.
	}
	chosen := s.fairest(candidates, running)
	isPinned := len(chosen.pinnedTo) > 0 || chosen.unsavedOn == s.worker.ID
	// Within one caller the queue's order stands, so that workers who pull at the same time do not all go for one job.
	followsQueue := nextMayStart && !next.Pinned && !isPinned && chosen.conversation.Caller == next.Conversation.Caller
	if chosen.jobID == next.JobID || followsQueue {
		return Choice{Work: &next}
	}
	return Choice{Work: &bus.Work{JobID: chosen.jobID, Conversation: chosen.conversation, Pinned: isPinned}, KeepNext: nextWaits}
}

// countRunning returns how many jobs each caller has on the workers.
func countRunning(holders map[string]*holder, taken map[string]string) map[string]int {
	running := map[string]int{}
	for _, caller := range taken {
		running[caller]++
	}
	for _, h := range holders {
		if _, isTaken := taken[h.jobID]; h.leased && !isTaken {
			running[h.conversation.Caller]++
		}
	}
	return running
}

// share is how many jobs one caller may run. The reserve never takes a caller's last slot.
func (s *Scheduler) share(reservedSlots int) int { return max(s.capacity()-reservedSlots, 1) }

func (s *Scheduler) hasShare(reservedSlots, running int) bool {
	return reservedSlots > 0 && running >= s.share(reservedSlots)
}

// updatePassedOver forgets the keys that are gone, and adds the jobs whose claims have failed. It returns a copy.
// A job that can never be claimed would otherwise be chosen again and again, ahead of all others.
func (s *Scheduler) updatePassedOver(holders map[string]*holder) map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.passedOver, func(key string, _ bool) bool { return holders[key] == nil })
	for key, h := range holders {
		if s.unclaimable[h.jobID] {
			s.passedOver[key] = true
		}
	}
	clear(s.unclaimable)
	return maps.Clone(s.passedOver)
}

// mayTakeUnasked reports whether this worker may take a job that it has not been sent.
func (s *Scheduler) mayTakeUnasked(ctx context.Context, key string, h *holder) bool {
	if len(h.pinnedTo) > 0 {
		return slices.Contains(h.pinnedTo, s.worker.ID)
	}
	if h.unsavedOn == "" || h.unsavedOn == s.worker.ID {
		return true
	}
	if _, err := s.broker.bus.SendToWorker(ctx, h.unsavedOn, bus.WorkerMessage{}); err != nil {
		return true // As in send, an unsaved turn is worth waiting for only while its worker lives.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.passedOver[key] = true
	return false
}

func (s *Scheduler) fairest(candidates []*holder, running map[string]int) *holder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.MinFunc(candidates, func(a, b *holder) int {
		aClaimed, _ := s.lastClaim.Peek(a.conversation.Caller)
		bClaimed, _ := s.lastClaim.Peek(b.conversation.Caller)
		return cmp.Or(
			cmp.Compare(running[a.conversation.Caller], running[b.conversation.Caller]),
			cmp.Compare(aClaimed, bClaimed),
			a.waitingSince.Compare(b.waitingSince),
			strings.Compare(a.jobID, b.jobID),
		)
	})
}

// Claim is Inspect and then Offer.Claim, within the caller's share. With ErrOverShare, the job is still dispatched,
// and the worker must put its message back. isWarm answers Offer.Claim's question.
func (s *Scheduler) Claim(ctx context.Context, work bus.Work, isWarm func(*Offer) bool) (*Claim, error) {
	var claim *Claim
	offer, err := s.broker.Inspect(ctx, work)
	if err == nil {
		claim, err = offer.claim(ctx, s.worker, isWarm(offer), s.checkShare)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		s.claims++
		s.lastClaim.Add(work.Conversation.Caller, s.claims)
	case !errors.Is(err, ErrOverShare) && len(s.unclaimable) < maxHolders:
		s.unclaimable[work.JobID] = true
	}
	return claim, err
}

// checkShare fails with ErrOverShare, or makes the commit depend on the caller's staying within its share.
//
// Most callers have no more jobs under way than their share. The commit checks that on the counter of their slots, at no cost.
// Only for the others are the running jobs counted, under a lock that such claims take in turn.
func (s *Scheduler) checkShare(t *txn, j *job.Job) error {
	if j.ReservedSlots == 0 {
		return nil
	}
	caller := j.Conversation.Caller
	if counter := runningCounter(caller); !t.atLimit[counter] {
		t.required[counter] = int64(s.share(j.ReservedSlots))
		return nil
	}
	t.lock(shareKey(s.agent))
	holders, err := s.holders.read(t.ctx)
	if err != nil {
		return err
	}
	if s.hasShare(j.ReservedSlots, countRunning(holders, nil)[caller]) {
		return ErrOverShare
	}
	return nil
}
