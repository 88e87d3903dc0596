package snapshot

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// maxBasePacks bounds a base's chain, all of whose indexes each reader of each conversation has to load.
const maxBasePacks = 64

// Saved is the result of a save.
type Saved struct {
	Chain job.Chain
	// NewChain says that Chain does not go on from the chain that the save was given, and needs none of its blobs.
	NewChain bool
	// Bytes is how much the save wrote to the blob store.
	Bytes int64
}

// saveKind says what a chain is for.
type saveKind int

const (
	saveChanges saveKind = iota
	// saveBase compares files only by content and mode, since a checkout's times mean nothing.
	saveBase
	// saveAdditions never begins a new chain, since the folder lacks what the chain has.
	saveAdditions
)

// Save stores how the folder differs from the layers, as one more pack of their chain. If the tree was not last saved to,
// restored from or compared with that chain, or if the chain has grown wasteful, it begins a new chain on the same bases.
func (t *Tree) Save(ctx context.Context, layers Layers) (Saved, error) {
	return t.scanAndSave(ctx, layers, saveChanges)
}

// Save is Tree.Save for a tree that has been scanned already.
func (s *Scan) Save(ctx context.Context, layers Layers) (Saved, error) {
	return s.save(ctx, layers, saveChanges)
}

// SaveBase stores a fresh checkout as the files of a base: all but what is in .git, where it takes only the index and
// the files of Git LFS. It goes on from the chain of an earlier base, which may be zero. The tree's limit does not apply,
// and nothing is left out. If the same tree has saved that chain, it reads only the files that have changed since.
func (t *Tree) SaveBase(ctx context.Context, earlier job.Chain) (Saved, error) {
	base := t.plain()
	base.baseline = t.lastBase
	base.Skip = func(path string, _ bool) bool { return !belongsInBase(path) }
	if err := base.Compare(ctx, Layers{Chain: earlier}); err != nil {
		return Saved{}, err
	}
	saved, err := base.scanAndSave(ctx, Layers{Chain: earlier}, saveBase)
	t.lastBase = base.baseline
	return saved, err
}

// Append adds all the folder's files to a chain, and keeps the chain's other files. The tree's limit does not apply.
func (t *Tree) Append(ctx context.Context, chain job.Chain) (Saved, error) {
	additions := t.plain()
	additions.baseline = baseline{layers: Layers{Chain: chain}, own: manifest{}}
	return additions.scanAndSave(ctx, Layers{Chain: chain}, saveAdditions)
}

// plain returns a tree for the same folder and store, which has no other setting and remembers nothing.
func (t *Tree) plain() *Tree {
	return &Tree{Blobs: t.Blobs, Owner: t.Owner, Anchor: t.Anchor, Dir: t.Dir}
}

func (t *Tree) scanAndSave(ctx context.Context, layers Layers, kind saveKind) (Saved, error) {
	scan, err := t.Scan(ctx, nil)
	if err != nil {
		return Saved{}, err
	}
	defer scan.Close()
	return scan.save(ctx, layers, kind)
}

func (s *Scan) save(ctx context.Context, layers Layers, kind saveKind) (Saved, error) {
	known := s.tree.baseline
	if known.isAt(layers) && !known.isAssumed && len(s.changed)+len(s.deleted) == 0 {
		return Saved{Chain: layers.Chain}, nil
	}
	s.waitOutClockTick()
	folders := newUnlocker(s.root, 0o500)
	saved, next, err := s.savePack(ctx, layers, kind, folders)
	if err := errors.Join(err, folders.relock()); err != nil {
		return Saved{}, err
	}
	next.commit(saved.Chain)
	return saved, nil
}

// waitOutClockTick keeps a save from reading a file during the tick in which that was stamped. A process that has outlived
// the turn could write it again in that tick, and no later scan would notice. A write to a log always shows in its size.
func (s *Scan) waitOutClockTick() {
	if s.tree.Logs {
		return
	}
	var latest int64
	for _, path := range s.changed {
		latest = max(latest, s.top.find(path).stamp.changeTime)
	}
	time.Sleep(min(clockTick, time.Until(time.Unix(0, latest).Add(clockTick))))
}

func (s *Scan) savePack(ctx context.Context, layers Layers, kind saveKind, folders *unlocker) (Saved, *draft, error) {
	packs := newPackSet(s.tree.Blobs, layers)
	d := &draft{scan: s, kind: kind, packs: packs, folders: folders, pool: s.tree.newPool()}
	if err := d.prepare(ctx, s.tree.baseline.isAt(layers)); err != nil {
		return Saved{}, nil, err
	}
	usage := d.usage()
	if err := usage.check(s.tree.MaxBytes, s.excess); err != nil {
		return Saved{}, nil, err
	}
	if d.goesOn && !d.isEmpty() && isWasteful(layers.Chain, usage.total(), kind) {
		if err := d.prepare(ctx, false); err != nil {
			return Saved{}, nil, err
		}
	}
	if d.isEmpty() && (d.goesOn || layers.Chain.Head == nil) {
		return Saved{Chain: layers.Chain}, d, nil
	}
	var parent job.Chain
	if d.goesOn {
		parent = layers.Chain
	}
	chain, err := d.store(ctx, parent)
	return Saved{Chain: chain, NewChain: parent.Head == nil, Bytes: chain.Stored - parent.Stored}, d, err
}

// isWasteful reports whether a chain has too many packs for a quick restore, or too many dead bytes.
// Both limits grow with what the chain itself holds, so the cost of storing that again is spread over many saves.
func isWasteful(chain job.Chain, liveBytes int64, kind saveKind) bool {
	maxPacks := 128 + liveBytes/(256<<10)
	maxBytes := 2*liveBytes + (8 << 20)
	if kind == saveBase {
		maxPacks = maxBasePacks
	}
	return kind != saveAdditions && (int64(chain.Packs) >= maxPacks || chain.Bytes > maxBytes)
}

// commit makes a draft that has been stored the baseline of its tree.
func (d *draft) commit(chain job.Chain) {
	tree := d.scan.tree
	logEnds := tree.baseline.logEnds
	if tree.Logs && logEnds == nil {
		logEnds = map[string]logEnd{}
	}
	gone := map[string]*node{}
	for _, c := range slices.Concat(d.changes, d.unchanged) {
		if c.isGone {
			gone[c.Path] = nil
		}
		if tree.Logs {
			logEnds[c.Path] = c.end
		}
	}
	d.own.apply(d.entries(), chain.Packs)
	maps.DeleteFunc(logEnds, func(path string, _ logEnd) bool { return d.own[path] == nil })
	layers := Layers{Bases: d.packs.layers.Bases, Chain: chain}
	tree.baseline = baseline{layers: layers, own: d.own, stamps: d.scan.top.with(gone), logEnds: logEnds}
}
