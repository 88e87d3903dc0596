package foldercopy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/parallel"
)

// A copy's history consists of hard links to the original's objects, which git never rewrites. That takes no time and no room,
// however long the history is, and unlike a path to the original it outlasts the user's `git gc`.

// maxAlternatesDepth is how far git follows repositories that borrow from each other.
const maxAlternatesDepth = 5

var (
	objectFolder = regexp.MustCompile(`^([0-9a-f]{2}|pack)$`)
	objectFile   = regexp.MustCompile(`^([0-9a-f]{38,62}|\w+-[0-9a-f]{40,64}\.(pack|idx|rev|promisor|mtimes))$`)
)

// LinkHistory gives the repositories that Settle has found the objects that their originals have now.
func LinkHistory(ctx context.Context, source Source, target Target, repositories []string) error {
	c := newCopier(source, target, true)
	var errs []error
	for _, dir := range repositories {
		dirs, err := c.findGitDirs(filepath.Join(source.Top, dir))
		if err == nil {
			objects := filepath.Join(target.History, dir, gitName, "objects")
			err = c.shareObjects(ctx, filepath.Join(dirs.common, "objects"), objects, maxAlternatesDepth)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// shareObjects adds the objects in one folder, and all that those borrow, to another.
func (c *copier) shareObjects(ctx context.Context, source, target string, depth int) error {
	source = config.RealPath(source)
	from, err := c.source.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := os.MkdirAll(filepath.Join(target, "pack"), 0o700); err != nil {
		return err
	}
	to, err := os.OpenRoot(target)
	if err != nil {
		return err
	}
	defer to.Close()
	// A `git gc` that runs meanwhile writes a new pack before it deletes anything, so the next pass finds that.
	err = fs.ErrNotExist
	for try := 0; try < maxTries && isGone(err); try++ {
		err = c.shareFolders(ctx, from, to)
	}
	if isGone(err) {
		return errors.New("git is repacking it: try again when that has ended")
	}
	if err != nil || depth == 0 {
		return err
	}
	alternates, _, err := c.read(from, "info/alternates", maxPointerBytes)
	if err != nil && !isGone(err) {
		return err
	}
	for _, lender := range parseAlternates(string(alternates)) {
		if err := c.shareObjects(ctx, follow(source, lender), target, depth-1); err != nil && !isGone(err) {
			return fmt.Errorf("it borrows objects: %w", err)
		}
	}
	return nil
}

func parseAlternates(content string) []string {
	var paths []string
	for line := range strings.Lines(content) {
		line = strings.TrimSpace(line)
		if unquoted, err := strconv.Unquote(line); err == nil {
			line = unquoted
		}
		if line != "" && !strings.HasPrefix(line, "#") {
			paths = append(paths, line)
		}
	}
	return paths
}

// shareFolders takes the packs last, since loose objects move there.
func (c *copier) shareFolders(ctx context.Context, from, to *os.Root) error {
	names, err := disk.ReadNames(from)
	if err != nil {
		return err
	}
	share := func(folder string) error {
		return inFolders(from, to, folder, func(from, to *os.Root) error { return c.shareFiles(ctx, from, to) })
	}
	loose := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !objectFolder.MatchString(name) || name == "pack" })
	if err := parallel.Each(ctx, c.pool, loose, share); err != nil || !slices.Contains(names, "pack") {
		return err
	}
	return share("pack")
}

func (c *copier) shareFiles(ctx context.Context, from, to *os.Root) error {
	names, err := disk.ReadNames(from)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !objectFile.MatchString(name) {
			continue
		}
		// An object's file is named after its content.
		if err := c.shareFile(ctx, from, to, name); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// shareFile links a file that nobody may write, and copies any other.
func (c *copier) shareFile(ctx context.Context, from, to *os.Root, name string) error {
	info, err := from.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	isReadOnly := info.Mode()&0o222 == 0
	// A link keeps its owner, who may not be the one that the agent runs as.
	isReadable := info.Mode()&0o004 != 0 || disk.IsOwn(info)
	if isReadOnly && isReadable && os.Link(filepath.Join(from.Name(), name), filepath.Join(to.Name(), name)) == nil {
		// A link is made by its path, which may have come to lead elsewhere.
		if linked, err := to.Lstat(name); err == nil && os.SameFile(info, linked) {
			return nil
		}
		if err := to.Remove(name); err != nil {
			return err
		}
	}
	_, err = c.copyFile(ctx, from, to, name)
	return err
}
