// Package prepared keeps workspaces ready for the repositories that were used last: checked out, set up, and with their
// CLIs started. Package pool decides how many to keep and when to make them. This one says how, and who may have which.
package prepared

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/pool"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

type (
	entry = pool.Entry[*launcher.CLI]
	order = pool.Order[*launcher.CLI]
)

// Result says what a job found. The values appear in metrics and spans.
type Result string

// The results.
const (
	Hit      Result = "hit"
	CaughtUp Result = "caught_up"
	Miss     Result = "miss"
)

// Config is what Workspaces are made from.
type Config struct {
	Pool   *pool.Pool[*launcher.CLI]
	Spares pool.SparesConfig
	Blobs  blob.Store
	// OnlyCopy keeps set-up commands from running ahead.
	OnlyCopy bool
	// OnUse is told of each repository that the worker comes to have. It must not block.
	OnUse func(address string)
}

// Workspaces hands out the workspaces of jobs on repositories. It is safe for concurrent use.
type Workspaces struct {
	config Config
	spares *pool.Spares[*launcher.CLI]
}

// New prepares nothing. Run does that.
func New(config Config) *Workspaces {
	return &Workspaces{config: config, spares: pool.NewSpares(config.Pool, config.Spares)}
}

// Run prepares workspaces until ctx ends, and then deletes those that are left.
func (w *Workspaces) Run(ctx context.Context) { w.spares.Run(ctx) }

// Ready returns how many workspaces a job could use at once.
func (w *Workspaces) Ready() int { return w.spares.Ready() }

// Keep has workspaces kept ready for jobs like j from now on, as many as its repository's entry in the agents file asks for.
func (w *Workspaces) Keep(j workspace.Job) {
	w.spares.Keep(w.orderFor(j, ""))
	w.config.OnUse(j.Sources[0].Repo)
}

// CheckOut returns an acquired entry with an unused workspace, which has the job's repositories as their remotes have them now.
// It always asks them first, which also checks the caller's right. The entry's CLI, if any, is as good as a new one.
func (w *Workspaces) CheckOut(ctx context.Context, j workspace.Job, caller string) (*entry, Result, error) {
	heads, err := j.Resolve(ctx)
	if err != nil {
		return nil, "", err
	}
	order := w.orderFor(j, caller)
	order.Version = versionOf(heads)
	taken, result, err := w.takeOrPrepare(ctx, j, order, heads)
	if err == nil && taken.Workspace.CheckWhole() == nil {
		order.Example = new(taken.Dir)
		w.noteUse(j, order)
	}
	return taken, result, err
}

func (w *Workspaces) takeOrPrepare(ctx context.Context, j workspace.Job, order order, heads []git.Head) (*entry, Result, error) {
	if taken := w.take(ctx, j, order); taken != nil {
		if slices.Equal(taken.Workspace.Heads(), heads) {
			return taken, Hit, nil
		}
		hasOldCommits, err := catchUp(ctx, forEntry(j, taken, nil), taken, heads)
		if hasOldCommits && taken.CLI.ReadCommitsAgain(ctx) != nil {
			taken.CloseCLI()
		}
		if err == nil {
			return taken, CaughtUp, nil
		}
		w.spares.Discard(taken)
		if isFinal(ctx, err) {
			return nil, Miss, err
		}
		slog.DebugContext(ctx, "a prepared workspace cannot catch up", "error", err)
	}
	made := w.config.Pool.AcquireNew()
	err := w.config.Pool.Enter(ctx, made)
	if err == nil {
		err = prepare(ctx, forEntry(j, made, nil), made, w.config.Blobs, heads)
	}
	if err != nil {
		w.spares.Discard(made)
		return nil, Miss, err
	}
	return made, Miss, nil
}

// take returns an acquired entry that suits an order, or nil. It discards one whose set-up would now give other output.
func (w *Workspaces) take(ctx context.Context, j workspace.Job, order order) *entry {
	taken := w.spares.Take(ctx, order)
	if taken != nil && taken.Workspace.HasOutdatedTools(j) {
		w.spares.Discard(taken)
		return nil
	}
	return taken
}

// isFinal reports whether a new checkout would fail as a catch-up has.
func isFinal(ctx context.Context, err error) bool {
	_, commandFailed := errors.AsType[*workspace.SetupError](err)
	return commandFailed || ctx.Err() != nil
}

// ForRestore returns an acquired entry with an unused workspace in which a checkpoint can be restored, or nil if there is none.
// It asks no remote.
func (w *Workspaces) ForRestore(ctx context.Context, j workspace.Job, caller string, checkpoint job.Checkpoint) *entry {
	order := w.orderFor(j, caller)
	defer w.noteUse(j, order)
	taken := w.take(ctx, j, order)
	if taken != nil && !taken.Workspace.CanRestore(checkpoint) {
		w.spares.Discard(taken)
		return nil
	}
	return taken
}

// Finish takes over the entry of a job that leaves no conversation, and returns at once. In the background, the workspace
// is reset for the same caller's next job, or deleted.
func (w *Workspaces) Finish(used *entry, j workspace.Job, caller string) {
	if used.Workspace != nil && used.Workspace.IsWorthResetting() {
		w.spares.Recycle(w.orderFor(j, caller), used)
		return
	}
	w.spares.Discard(used)
}

// Discard takes over an entry that is of no more use, and deletes it in the background.
func (w *Workspaces) Discard(unused *entry) { w.spares.Discard(unused) }

func (w *Workspaces) noteUse(j workspace.Job, order order) {
	w.spares.NoteUse(order)
	for _, source := range j.Sources {
		w.config.OnUse(source.Repo)
	}
}

// orderFor returns the order for a job's repositories at their default branches. A ref that a caller chose is never
// prepared ahead, since its set-up runs that caller's code.
func (w *Workspaces) orderFor(j workspace.Job, caller string) order {
	settings := j.Key.Launcher.Settings
	ahead := j
	ahead.Note = func(string) {}
	ahead.Setups = &workspace.Setups{Cache: j.Setups.Cache, OnlyCopy: w.config.OnlyCopy}
	ahead.Registry = nil
	ahead.Sources = nil
	var kind strings.Builder
	var limit *int
	fmt.Fprintf(&kind, "%p", j.Key.Launcher)
	for _, source := range j.Sources {
		ahead.Sources = append(ahead.Sources, job.Source{Repo: source.Repo, Path: source.Path})
		grant, _ := repo.Decide(source.Repo, settings.AllowedRepos, j.Remotes.Access) // Each use of the order checks the right.
		fmt.Fprintf(&kind, " %q %q %v", repo.Canonical(repo.WithoutUser(source.Repo)), source.Path, grant.Credentials)
		if own := settings.Repo(source.Repo).Prepared; own != nil && (limit == nil || *own < *limit) {
			limit = own
		}
	}
	return order{Key: j.Key, Files: files{job: ahead, blobs: w.config.Blobs}, Kind: kind.String(), Caller: caller, Limit: limit}
}

// versionOf returns a digest of the state of the remotes. It returns "" unless each head is that of a default branch.
func versionOf(heads []git.Head) string {
	version := sha256.New()
	for _, head := range heads {
		if !head.IsDefault {
			return ""
		}
		fmt.Fprintln(version, head.Commit, head.Branch, head.Refs)
	}
	return hex.EncodeToString(version.Sum(nil))
}
