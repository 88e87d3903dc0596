// Package foldercopy makes a private copy of a user's folder, in which the tests run without a fresh install.
//
// A copy takes three steps. The survey lists the folder and decides what fits, so that a refusal comes before anything is
// written. The copier writes the files, and gives each repository a git folder of its own, which borrows its objects.
// Relocation then points the links and the installed packages at the copy, where they named the original.
//
// The original is only read, and an agent may have written any of it.
package foldercopy

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/agentshim/agentshim/pkg/disk"
)

// Source is a folder of the user's, with what the job may know of it.
type Source struct {
	// Top is the folder's real path.
	Top string
	// Subfolder is where in it the agent is to work, with slashes. It may be empty.
	Subfolder string
	// Open opens a folder by its real path, and fails unless the job may use that. It is also asked for git folders outside Top.
	Open func(dir string) (*os.Root, error)
	// Ignored lists the topmost paths that git ignores in a work tree, which is "." or the top of a repository in the folder.
	// They are relative to that work tree, and a folder's ends in a slash. It is never called concurrently.
	Ignored func(ctx context.Context, dir string) ([]string, error)
	// Rights says which of the files the job may read.
	Rights disk.Rights
	// Skip has the real paths of agentshim's own data, which may lie in the folder.
	Skip []string
}

// Target is where a copy lies.
type Target struct {
	// Work gets the files. History gets the repositories' objects in the same layout, and must not be writable for the agent.
	Work, History string
}

// Limits bound a copy.
type Limits struct {
	// Bytes bounds the files that git would track, and again the ignored ones. Installed packages get packagesFactor times as much.
	Bytes int64
	// Packages has the names of the folders that hold installed packages.
	Packages []string
}

// Result says what became of the paths that are not simply copied. All are relative, with slashes, and sorted.
type Result struct {
	// Ignored are the topmost ignored paths that were copied.
	Ignored []string
	// TooLarge are ignored paths that did not fit, and Unreadable those that the job may not read.
	TooLarge, Unreadable []string
	// Builds are ignored build folders that would go on compiling the original's files, and so were left out.
	Builds []string
}

// Copy fills a target whose folders exist and are empty.
func Copy(ctx context.Context, source Source, target Target, limits Limits) (Result, error) {
	return run(ctx, source, target, limits, false)
}

// Refill gives a copy that was restored the original's ignored files, which are not stored while they are untouched.
// It takes them as they are now, and replaces nothing that the copy has.
func Refill(ctx context.Context, source Source, target Target, limits Limits) (Result, error) {
	return run(ctx, source, target, limits, true)
}

func run(ctx context.Context, source Source, target Target, limits Limits, isRefill bool) (Result, error) {
	from, err := source.Open(source.Top)
	if err != nil {
		return Result{}, err
	}
	defer from.Close()
	to, err := os.OpenRoot(target.Work)
	if err != nil {
		return Result{}, err
	}
	defer to.Close()

	found, err := takeSurvey(ctx, source, from, limits, isRefill)
	if err != nil {
		return Result{}, err
	}
	if err := checkSpace(target.Work, found.bytes); err != nil {
		return Result{}, err
	}
	c := newCopier(source, target, isRefill)
	if err := c.copyEntries(ctx, from, to, ".", found.top); err != nil {
		return Result{}, err
	}
	if err := c.copyRepositories(ctx, to, found.repositories); err != nil {
		return Result{}, err
	}
	if err := (move{from: source.Top, to: target.Work}).rewriteAll(to, c.mayNameOriginal); err != nil {
		return Result{}, err
	}
	return found.result(c.unreadable), nil
}

func checkSpace(dir string, bytes int64) error {
	space := disk.SpaceAt(dir)
	if space.Total > 0 && space.Free < uint64(bytes) {
		return fmt.Errorf("it takes %d MiB, and only %d MiB are free: free space in SHIM_DATA_DIR", bytes>>20, space.Free>>20)
	}
	return nil
}

// isGone reports whether a file was deleted while the folder was being read, which is no reason to fail.
func isGone(err error) bool { return errors.Is(err, os.ErrNotExist) }
