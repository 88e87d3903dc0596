package pool

import (
	"context"
	"errors"
	"log/slog"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/panics"
)

// errNotReset says that a job has left its workspace beyond repair, which is no reason to wait before making another.
var errNotReset = errors.New("the workspace cannot be reset")

// work is the making or the updating of one spare.
type work struct {
	// awaited ends when hurry is called, by a job that begins to wait for the spare.
	awaited context.Context
	hurry   context.CancelFunc
	// cancel stops the work, and done closes when it has ended.
	cancel context.CancelFunc
	done   chan struct{}
}

func newWork(cancel context.CancelFunc) *work {
	w := &work{cancel: cancel, done: make(chan struct{})}
	w.awaited, w.hurry = context.WithCancel(context.Background())
	return w
}

// startWork must be called with mu held.
func (s *Spares[P]) startWork(ctx context.Context, a assignment[P]) {
	c := a.customer
	target := a.spare
	dir := s.pool.config.WorkerDir.NewDir()
	if target != nil {
		dir = target.entry.Dir
	}
	ctx, cancel := context.WithCancel(ctx)
	if !s.claim(a, dir, cancel) {
		cancel()
		return
	}
	if target == nil {
		target = &spare[P]{entry: s.pool.TryAcquire(dir), kind: c.kind.name}
		s.spares = append(s.spares, target)
	}
	target.key = c.order.Key
	target.work = newWork(cancel)
	t := task[P]{
		order:   c.order,
		entry:   target.entry,
		reset:   target.needsReset,
		measure: a.spare == nil || c.kind.size == 0,
		withCLI: s.wantsCLI(a),
		work:    target.work,
	}
	s.working.Go(func() {
		defer cancel()
		var filled result
		err := panics.Catch(func() (err error) {
			filled, err = s.do(ctx, t)
			return err
		})
		s.finishWork(ctx, c, target, filled, err)
	})
}

// task is what a goroutine needs to work on a spare without the mutex.
type task[P Process] struct {
	order   Order[P]
	entry   *Entry[P]
	reset   bool
	measure bool
	withCLI bool
	work    *work
}

// result is what has been learned of a spare's files. It is zero as far as the work did not get.
type result struct {
	version string
	size    int64
	// skippedReset says that the work has not even begun.
	skippedReset bool
}

// do brings an entry's files and its CLI up to date.
func (s *Spares[P]) do(ctx context.Context, t task[P]) (result, error) {
	pace := Pace{Awaited: t.work.awaited.Done()}
	pace.Pause = func() { s.config.Lull.Wait(ctx, pace.Awaited) }
	if err := s.pool.Enter(ctx, t.entry); err != nil {
		return result{skippedReset: true}, err
	}
	filled, err := t.fill(ctx, pace)
	if err != nil || !t.withCLI || t.entry.Serves(t.order.Key) && t.entry.CLI.Fresh() {
		return filled, err
	}
	t.entry.CloseCLI()
	if err := s.pool.SetPermission(ctx, t.order.Key.Permission); err != nil {
		return filled, err
	}
	return filled, s.pool.StartCLI(ctx, t.entry, t.order.Key, job.SavedSession{})
}

func (t task[P]) fill(ctx context.Context, pace Pace) (filled result, err error) {
	files := t.order.Files
	if files == nil {
		t.entry.CloseCLI() // It is stale, and so is what it has written.
		return result{}, t.entry.Dir.Remove()
	}
	if t.reset && files.Reset(ctx, t.entry) != nil {
		return result{}, errNotReset
	}
	if filled.version, err = files.Fill(ctx, t.entry, pace); err != nil {
		return result{}, err
	}
	t.entry.Dir.Touch() // The Trimmer measures it again.
	if t.measure && t.work.awaited.Err() == nil {
		filled.size = t.entry.Dir.Usage(ctx)
	}
	pace.Pause()
	return filled, nil
}

func (s *Spares[P]) finishWork(ctx context.Context, c *customer[P], target *spare[P], filled result, err error) {
	defer s.wakeUp()
	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(target.work.done)
	s.pool.leave(target.entry)
	target.work = nil
	target.needsReset = target.needsReset && filled.skippedReset
	if filled.version != "" {
		target.version = filled.version
		c.kind.noteVersion(filled.version)
	}
	if filled.size > 0 {
		c.kind.size = filled.size
	}
	switch {
	case ctx.Err() != nil, errors.Is(err, errNotReset):
	case err == nil:
		c.noteSuccess()
		slog.DebugContext(ctx, "spare ready", "agent", s.config.Agent, "permission", c.order.Key.Permission)
	case c.order.Files == nil:
		c.noteFailure()
		slog.DebugContext(ctx, "no spare", "agent", s.config.Agent, "error", err)
	default:
		c.noteFailure()
		slog.InfoContext(ctx, "cannot prepare a workspace", "agent", s.config.Agent, "error", err)
	}
}
