package bases

import (
	"context"
	"errors"
	"io"
	"os"
	"path"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// RestoreObjects adds a base's git packs to a folder of history. It keeps what is there, which other workspaces may share.
func RestoreObjects(ctx context.Context, blobs blob.Store, base job.Base, history string) error {
	if err := os.MkdirAll(history, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(history)
	if err != nil {
		return err
	}
	defer root.Close()
	return snapshot.Walk(ctx, blobs, snapshot.Layers{Chain: base.Objects}, func(file *snapshot.File) error {
		if !file.Mode.IsRegular() {
			return nil
		}
		if _, err := root.Lstat(file.Path); err == nil {
			return nil // A pack is named after its content.
		}
		return writeWhole(root, file)
	})
}

// writeWhole gives a file its name only once it is complete, so that a crash leaves no part of a pack.
func writeWhole(root *os.Root, file *snapshot.File) error {
	if err := root.MkdirAll(path.Dir(file.Path), 0o700); err != nil {
		return err
	}
	partial := path.Join(path.Dir(file.Path), "tmp_restore")
	out, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(copyContent(out, file), out.Close()); err != nil {
		return errors.Join(err, root.Remove(partial))
	}
	return root.Rename(partial, file.Path)
}

// Verify reads all of a base. It fails with blob.ErrDamaged if some of it is missing or wrong.
func Verify(ctx context.Context, blobs blob.Store, base job.Base) error {
	for _, chain := range []job.Chain{base.Files, base.Objects} {
		err := snapshot.Walk(ctx, blobs, snapshot.Layers{Chain: chain}, func(file *snapshot.File) error {
			if !file.Mode.IsRegular() {
				return nil
			}
			return copyContent(io.Discard, file)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func copyContent(out io.Writer, file *snapshot.File) error {
	content := file.Open()
	defer content.Close()
	_, err := io.Copy(out, content)
	return err
}
