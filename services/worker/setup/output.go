package setup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
)

const gitConfigFile = ".git/config"

// Output is what a set-up command has done in its repository's folder. Its paths are relative to that, with slashes.
type Output struct {
	// Created and Deleted have only the topmost paths. What was replaced by something of another type is in both.
	Created []string `json:"created,omitempty"`
	Edited  []string `json:"edited,omitempty"`
	Deleted []string `json:"deleted,omitempty"`
	// ChangedGit says that the command changed git's index, refs or objects, which the lists leave out.
	ChangedGit bool `json:"changedGit,omitempty"`

	// content is that of the Target.
	content string
	// sealed is the path of the seal that has a copy of it, if any.
	sealed string
}

// IsSealed reports whether Refill could put the output back.
func (o Output) IsSealed() bool { return o.sealed != "" }

// IsOutdatedBy reports whether the command has to run again, now that the checkout has that content and those paths have changed.
// New rules on what git ignores count too, since they decide which of the output is kept out of diffs.
func (o Output) IsOutdatedBy(content string, changed []string, repo config.Repo) bool {
	if len(repo.SetupInputs) == 0 && content != o.content {
		return true
	}
	touches := o.touches()
	return slices.ContainsFunc(changed, func(name string) bool {
		return touches(name) || !inGitDir(name) && (repo.IsSetupInput(name) || path.Base(name) == ".gitignore")
	})
}

// touches returns a function that reports whether a path is one that the command changed, or lies below one.
func (o Output) touches() func(name string) bool {
	touched := map[string]bool{}
	for _, name := range slices.Concat(o.Created, o.Edited, o.Deleted) {
		touched[name] = true
	}
	return func(name string) bool {
		for ; name != "."; name = path.Dir(name) {
			if touched[name] {
				return true
			}
		}
		return false
	}
}

// Undo deletes the output from the repository's folder, in which a catch-up has since changed those paths. It fails if the
// command has changed what was there before, or if the catch-up has put a file among the output.
func (o Output) Undo(work string, changed []string) error {
	if len(o.Edited) > 0 || len(o.Deleted) > 0 || o.ChangedGit || slices.ContainsFunc(changed, o.touches()) {
		return errors.New("the set-up command's changes to the checkout cannot be undone")
	}
	return inRoot(work, func(root *os.Root) error { return removeAll(root, o.Created) })
}

// stamp changes when a file does. For a folder it has only the mode.
type stamp struct {
	mode    fs.FileMode
	size    int64
	modTime int64
}

func stampOf(info fs.FileInfo) stamp {
	if info.IsDir() {
		return stamp{mode: info.Mode()}
	}
	return stamp{mode: info.Mode(), size: info.Size(), modTime: info.ModTime().UnixNano()}
}

func stampAll(ctx context.Context, work string) (map[string]stamp, error) {
	stamps := map[string]stamp{}
	err := walk(ctx, work, func(_ *os.Root, name string, info fs.FileInfo) error {
		stamps[name] = stampOf(info)
		return nil
	})
	return stamps, err
}

// compare returns how a folder differs from its earlier stamps, which it uses up.
func compare(ctx context.Context, work string, before map[string]stamp) (Output, error) {
	var o Output
	err := walk(ctx, work, func(_ *os.Root, name string, info fs.FileInfo) error {
		earlier, existed := before[name]
		now := stampOf(info)
		if !existed || earlier.mode.Type() != now.mode.Type() {
			o.add(&o.Created, name)
			return fs.SkipDir
		}
		delete(before, name)
		if now != earlier {
			o.add(&o.Edited, name)
		}
		return nil
	})
	for name := range before {
		if _, parentIsGone := before[path.Dir(name)]; !parentIsGone {
			o.add(&o.Deleted, name)
		}
	}
	return o, err
}

// add puts a path on one of the lists, unless it is git's own. Of .git, only the settings and hooks mean the same in every checkout.
func (o *Output) add(list *[]string, name string) {
	top, _, _ := strings.Cut(strings.TrimPrefix(name, ".git/"), "/")
	isSetting := strings.HasPrefix(name, ".git/") && (top == "config" || top == "hooks" || top == "info")
	if inGitDir(name) && !isSetting {
		o.ChangedGit = true
		return
	}
	*list = append(*list, name)
}

func inGitDir(name string) bool { return slices.Contains(strings.Split(name, "/"), ".git") }
