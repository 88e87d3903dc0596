package bucket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/reserve"
)

var errFull = errors.New("it is full: make room there, or reset conversations that are no longer needed")

// folder implements objects as files, which several processes may share.
type folder struct{ root string }

func (f folder) close() {}

func (f folder) path(key string) string { return filepath.Join(f.root, filepath.FromSlash(key)) }

// create makes the root. Nothing else does, so that a write fails if the folder's volume has gone.
func (f folder) create() error { return explainFile(os.MkdirAll(f.root, 0o700)) }

func (f folder) put(ctx context.Context, key string, data []byte) error {
	const maxTries = 3
	if err := ctx.Err(); err != nil {
		return err
	}
	if disk.SpaceAt(f.root).IsExhausted() {
		return errFull // The store may be on the same disk, and needs the rest to delete.
	}
	err := f.write(key, data)
	// Removing an owner's last file removes its folder, which may have come between.
	for try := 1; errors.Is(err, fs.ErrNotExist) && try < maxTries; try++ {
		err = f.write(key, data)
	}
	return explainFile(err)
}

// write gives the file its name only once its content is on disk. What a crash leaves under another name goes with its owner.
func (f folder) write(key string, data []byte) error {
	if err := f.makeFolder(path.Dir(key)); err != nil {
		return err
	}
	dir, name := filepath.Split(f.path(key))
	file, err := os.CreateTemp(dir, name+".*.tmp")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), f.path(key))
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	// Each folder above is synced too, since another writer may have made it and not have synced it yet.
	for parent := key; parent != "." && err == nil; {
		parent = path.Dir(parent)
		err = syncFolder(f.path(parent))
	}
	return err
}

// makeFolder is os.MkdirAll below the root.
func (f folder) makeFolder(key string) error {
	if key == "." {
		return nil
	}
	if err := f.makeFolder(path.Dir(key)); err != nil {
		return err
	}
	if err := os.Mkdir(f.path(key), 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // It cannot sync a folder.
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (f folder) get(ctx context.Context, key string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := os.Open(f.path(key))
	if err != nil {
		return nil, explainFile(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return readObject(file, info.Size())
}

func (f folder) list(ctx context.Context, folder string) ([]string, error) {
	var keys []string
	err := fs.WalkDir(os.DirFS(f.root), path.Clean(folder), func(key string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && !entry.IsDir() {
			keys = append(keys, key)
		}
		return errors.Join(err, ctx.Err())
	})
	return keys, explainFile(err)
}

func (f folder) remove(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := os.Remove(f.path(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return explainFile(err)
	}
	_ = os.Remove(f.path(path.Dir(key))) // This fails unless that was the folder's last file.
	return nil
}

func explainFile(err error) error {
	switch {
	case reserve.IsDiskFull(err):
		return fmt.Errorf("%w (%w)", errFull, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%w: give a folder that this user can write (%w)", ErrMisconfigured, err)
	}
	return err
}
