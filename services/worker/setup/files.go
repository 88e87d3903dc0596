package setup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/agentshim/agentshim/pkg/disk"
)

// inRoot calls use with a folder that no link leads out of.
func inRoot(dir string, use func(*os.Root) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}

// walk is disk.Walk, and stops when ctx ends.
func walk(ctx context.Context, dir string, visit disk.Visitor) error {
	return inRoot(dir, func(root *os.Root) error {
		return disk.Walk(root, "", func(parent *os.Root, name string, info fs.FileInfo) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return visit(parent, name, info)
		})
	})
}

// copyPaths copies files, links and whole folders, and makes the folders above them.
func copyPaths(ctx context.Context, from, to string, names []string) error {
	return inRoot(from, func(source *os.Root) error {
		return inRoot(to, func(target *os.Root) error {
			for _, name := range names {
				if err := target.MkdirAll(path.Dir(name), 0o755); err != nil {
					return err
				}
				if err := disk.CopyTree(ctx, source, target, name); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func absentFrom(root *os.Root, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := root.Lstat(name)
		return !errors.Is(err, fs.ErrNotExist)
	})
}

func removeAll(root *os.Root, names []string) error {
	for _, name := range names {
		if err := disk.RemoveIn(root, name); err != nil {
			return err
		}
	}
	return nil
}
