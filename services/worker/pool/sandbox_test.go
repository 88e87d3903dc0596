package pool

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// fakeSandbox implements Sandbox. Like the real one, it kills every CLI when it gets another resident.
type fakeSandbox struct {
	f *fixture

	mu               sync.Mutex
	holder, resident string
	yield            func()
	isAwaited        bool
}

func (s *fakeSandbox) TryClaim(dir string, yield func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holder != "" || s.isAwaited {
		return false
	}
	s.holder = dir
	s.yield = yield
	return true
}

func (s *fakeSandbox) Hold(ctx context.Context, dir string) error {
	for deadline := time.Now().Add(time.Minute); !s.tryHold(dir); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("the sandbox is never released")
		}
	}
	return ctx.Err()
}

func (s *fakeSandbox) tryHold(dir string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holder != "" && s.holder != dir {
		s.isAwaited = true
		s.yield()
		return false
	}
	s.isAwaited = s.isAwaited && s.holder == dir
	s.holder = dir
	if s.resident != dir {
		for _, cli := range s.f.alive() {
			cli.Kill()
		}
	}
	s.resident = dir
	return true
}

func (s *fakeSandbox) Release(dir string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holder == dir {
		s.holder = ""
	}
}

func (s *fakeSandbox) SetReadOnly(context.Context, bool) error { return nil }

func (s *fakeSandbox) wantHeldBy(dir workspace.Dir) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holder != dir.Path || s.resident != dir.Path {
		s.f.t.Error("an entry is used without the sandbox")
	}
}

// guardedRepo checks that its files are used only in the sandbox.
type guardedRepo struct {
	*fakeRepo
	sandbox *fakeSandbox
}

func (r guardedRepo) Fill(ctx context.Context, entry *Entry[*fakeCLI], pace Pace) (string, error) {
	defer r.sandbox.wantHeldBy(entry.Dir)
	return r.fakeRepo.Fill(ctx, entry, pace)
}

func (r guardedRepo) Reset(ctx context.Context, entry *Entry[*fakeCLI]) error {
	defer r.sandbox.wantHeldBy(entry.Dir)
	return r.fakeRepo.Reset(ctx, entry)
}

// pod is a worker with a sandbox container, and both kinds of spares.
type pod struct {
	*fixture
	sandbox        *fakeSandbox
	folders, repos *Spares[*fakeCLI]
	app            guardedRepo
}

func withPod(t *testing.T, test func(t *testing.T, p pod)) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		p := pod{fixture: f, sandbox: &fakeSandbox{f: f}}
		p.app = guardedRepo{fakeRepo: &fakeRepo{name: "app"}, sandbox: p.sandbox}
		f.config.Sandbox = p.sandbox
		f.config.MaxMemory = 100 * cliMemory
		config := sparesConfig(1)
		config.WithoutCLI = true
		p.folders = f.emptySpares(config)
		config.Count = 2
		config.MaxOfKind = 2
		p.repos = NewSpares(f.Pool, config)
		defer background(t, p.folders.Run)()
		defer background(t, p.repos.Run)()
		test(t, p)
	})
}

func (p pod) repoOrder() fakeOrder {
	order := p.app.order("caller")
	order.Files = p.app
	return order
}

// begin does what a new conversation does, and reports whether it found its CLI running.
func (p pod) begin(spares *Spares[*fakeCLI], order fakeOrder) (entry *Entry[*fakeCLI], foundCLI bool) {
	entry = spares.Take(p.t.Context(), order)
	if entry == nil {
		entry = p.AcquireNew()
	}
	spares.NoteUse(order)
	return entry, p.run(entry, order.Key)
}

func (p pod) run(entry *Entry[*fakeCLI], key launcher.Key) (foundCLI bool) {
	testenv.Must(p.t, p.Enter(p.t.Context(), entry))
	foundCLI = entry.Serves(key)
	if !foundCLI {
		entry.CloseCLI()
		testenv.Must(p.t, p.StartCLI(p.t.Context(), entry, key, job.SavedSession{}))
	}
	pass(5 * time.Second)
	p.sandbox.wantHeldBy(entry.Dir)
	if alive := p.alive(); len(alive) != 1 || alive[0] != entry.CLI {
		p.t.Errorf("%d CLIs are running during a turn, want only its own", len(alive))
	}
	return foundCLI
}

func (p pod) endTurn(entry *Entry[*fakeCLI]) workspace.Dir {
	entry.Revision = "1"
	p.Release(entry)
	return entry.Dir
}

func (p pod) followUp(dir workspace.Dir) (wasWarm bool) {
	entry, err := p.Acquire(p.t.Context(), dir)
	testenv.Must(p.t, err)
	defer p.endTurn(entry)
	return p.run(entry, editKey)
}

func TestInASandboxTheCLIAheadIsForWhatWasAskedLast(t *testing.T) {
	withPod(t, func(t *testing.T, p pod) {
		pass(settleTime)
		entry, found := p.begin(p.folders, fakeOrder{Key: readKey})
		p.Evict(entry)
		if !found {
			t.Error("the first job in an empty folder found no CLI")
		}
		entry, _ = p.begin(p.repos, p.repoOrder())
		p.repos.Recycle(p.repoOrder(), entry)
		pass(settleTime)
		entry, found = p.begin(p.repos, p.repoOrder())
		p.Evict(entry)
		if !found {
			t.Error("the second job on a repository found no CLI")
		}
	})
}

func TestInASandboxAConversationKeepsItsCLIForAFollowUpAndThenMakesWay(t *testing.T) {
	withPod(t, func(t *testing.T, p pod) {
		entry, _ := p.begin(p.repos, p.repoOrder())
		dir := p.endTurn(entry)
		pass(followUpTime - time.Second)
		if !p.followUp(dir) || p.repos.Ready() > 0 {
			t.Error("a workspace was prepared at the cost of a follow-up")
		}
		pass(followUpTime + settleTime)
		if p.repos.Ready() == 0 {
			t.Error("no workspace was prepared")
		}
		p.followUp(dir)
		pass(10 * followUpTime)
		if !p.followUp(dir) {
			t.Error("a CLI was closed although no workspace was missing")
		}
	})
}

func TestNoOrderOfJobsLetsTwoShareTheSandboxOrKeepsItBusy(t *testing.T) {
	for seed := range uint64(8) {
		withPod(t, func(t *testing.T, p pod) {
			random := rand.New(rand.NewPCG(seed, 0))
			var conversations []workspace.Dir
			for range 25 {
				switch random.IntN(5) {
				case 0:
					entry, _ := p.begin(p.folders, fakeOrder{Key: editKey})
					conversations = append(conversations, p.endTurn(entry))
				case 1:
					entry, _ := p.begin(p.repos, p.repoOrder())
					conversations = append(conversations, p.endTurn(entry))
				case 2:
					entry, _ := p.begin(p.repos, p.repoOrder())
					p.repos.Recycle(p.repoOrder(), entry)
				case 3:
					p.app.head.Add(1)
				case 4:
					if len(conversations) > 0 {
						p.followUp(conversations[random.IntN(len(conversations))])
					}
				}
				pass([]time.Duration{0, time.Second, 2500 * time.Millisecond, 62 * time.Second}[random.IntN(4)])
			}
			pass(5 * time.Minute)
			settled := p.alive()
			pass(10 * time.Minute)
			if alive := p.alive(); len(settled) != 1 || len(alive) != 1 || alive[0] != settled[0] {
				t.Errorf("seed %d: an idle worker has %d and then %d CLIs, want one that stays", seed, len(settled), len(alive))
			}
		})
	}
}
