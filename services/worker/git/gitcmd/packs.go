package gitcmd

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"
)

// CopyObjects copies what the revisions reach from one repository to another, which checks each object's hash.
func CopyObjects(ctx context.Context, from, to Runner, revisions ...string) error {
	pack, sending := io.Pipe()
	var sent errgroup.Group
	sent.Go(func() error {
		defer sending.Close()
		// A partial clone lacks old files, which its remote has.
		return from.Stream(ctx, LinesOf(revisions...), sending, append(packCommand(), "--missing=allow-any")...)
	})
	err := to.ReadPack(ctx, pack)
	_ = pack.Close() // so that the sender ends too
	return errors.Join(sent.Wait(), err)
}

// packCommand looks for no deltas, since its packs do not travel far.
func packCommand() []string {
	return []string{"pack-objects", "--quiet", "--revs", "--stdout", "--window=0", "--compression=1"}
}

// WritePack writes what the revisions reach as one pack.
func (r Runner) WritePack(ctx context.Context, out io.Writer, revisions ...string) error {
	return r.Stream(ctx, LinesOf(revisions...), out, packCommand()...)
}

// ReadPack adds a pack's objects to the repository.
func (r Runner) ReadPack(ctx context.Context, pack io.Reader) error {
	return r.Stream(ctx, pack, io.Discard, "index-pack", "--stdin")
}
