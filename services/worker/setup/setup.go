// Package setup keeps what a repository's set-up command makes, so that the command need not run in every workspace.
//
// After the command has run on a default branch, and before any agent has, its output in the repository's folder and in
// HOME is copied into a seal. A seal never changes, and no sandbox can reach it. Later workspaces get a copy of it. Output
// that names its own folder, as a Python venv does, would not work elsewhere. For that the command runs again, and gets
// only the sealed package caches.
package setup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
)

// ErrMustRun is why a Target that allows only a copy could not be set up.
var ErrMustRun = errors.New("the set-up command has no output that can be copied")

// Target is a checkout that nothing has changed, with an empty HOME.
type Target struct {
	// Work is the repository's folder. Work and Home lie in a directory called Name, which is a word that nothing else has.
	Work, Home string
	Name       string

	Repo config.Repo
	// Recipe identifies the repository, who may see it, and how the command is run. Targets share nothing unless it is equal.
	Recipe string
	// Tools changes when a program that the command may call does.
	Tools string
	// Content identifies all the checked-out files.
	Content string
	// Incomplete says that a submodule or the LFS files could not be fetched. An LFS file has the same object ID either way.
	Incomplete bool
	// List returns git's object ID for each file that it tracks, and for each submodule.
	List func(context.Context) (files, submodules map[string]string, err error)

	// MaySeal says that no caller has had a say in the files, so that the output may be given to others.
	MaySeal bool
	// Run runs the command. If it is nil, only a copy will do.
	Run func(context.Context) error
}

// SetUp gives a target the output of its set-up command, from a seal if there is one for its inputs.
// If the same command is already running on the same inputs, it waits for that.
func (c *Cache) SetUp(ctx context.Context, target Target) (Output, error) {
	output, err := c.copyOrRun(ctx, target)
	output.content = target.Content
	return output, err
}

func (c *Cache) copyOrRun(ctx context.Context, target Target) (Output, error) {
	inputs, err := readInputs(ctx, target)
	if err != nil {
		return Output{}, err
	}
	found := c.find(target.Recipe, inputs)
	if found == nil {
		end, err := c.leadOrWait(ctx, target.Recipe+inputs.digest(Output{}), target.MaySeal && target.Run != nil)
		if err != nil {
			return Output{}, err
		}
		defer end()
		found = c.find(target.Recipe, inputs)
	}
	defer c.release(found)
	if found != nil && found.Portable {
		return found.output(), found.copyTo(ctx, target.Work, target.Home)
	}
	if target.Run == nil {
		return Output{}, ErrMustRun
	}
	output, err := c.run(ctx, target)
	if err != nil || !target.MaySeal || found != nil {
		return output, err
	}
	// This workspace is sound without a seal.
	output.sealed, err = c.seal(ctx, target, output, inputs.digest(output))
	if err != nil && ctx.Err() == nil {
		slog.WarnContext(ctx, "a set-up command's output cannot be kept, so it will run again", "error", err)
	}
	return output, nil
}

// run runs the command with the sealed package caches, and finds out what it has done.
func (c *Cache) run(ctx context.Context, target Target) (Output, error) {
	if err := c.Seed(ctx, target.Recipe, target.Home); err != nil {
		return Output{}, err
	}
	before, err := stampAll(ctx, target.Work)
	if err != nil {
		return Output{}, err
	}
	if err := target.Run(ctx); err != nil {
		return Output{}, err
	}
	return compare(ctx, target.Work, before)
}

// Refill puts an earlier SetUp's output back into a workspace that has been reset. What is still there of it stays.
func (c *Cache) Refill(ctx context.Context, output Output, work, home string) error {
	found := c.hold(func(s *seal) bool { return s.path == output.sealed })
	if found == nil {
		return ErrMustRun
	}
	defer c.release(found)
	return found.copyTo(ctx, work, home)
}

// Seed gives a HOME copies of the package caches that were sealed last for a recipe, as far as it has none of its own.
func (c *Cache) Seed(ctx context.Context, recipe, home string) error {
	latest := c.hold(func(s *seal) bool { return s.Recipe == recipe })
	if latest == nil {
		return nil
	}
	defer c.release(latest)
	return copyCaches(ctx, latest.home(), home)
}

// inputs is all that a target's output could depend on.
type inputs struct {
	target Target
	// files and submodules are listed only for a repository that has setup_inputs.
	files      map[string]string
	submodules map[string]string
	gitConfig  []byte
}

func readInputs(ctx context.Context, target Target) (in inputs, err error) {
	in.target = target
	in.gitConfig, err = os.ReadFile(filepath.Join(target.Work, gitConfigFile))
	if err != nil || len(target.Repo.SetupInputs) == 0 {
		return in, err
	}
	in.files, in.submodules, err = target.List(ctx)
	return in, err
}

// digest is equal for the targets that an output is right for.
func (in inputs) digest(output Output) string {
	hash := sha256.New()
	fmt.Fprintln(hash, in.target.Tools, in.target.Incomplete, in.submodules)
	if len(in.target.Repo.SetupInputs) == 0 {
		fmt.Fprintln(hash, in.target.Content)
	}
	touches := output.touches()
	if touches(gitConfigFile) {
		fmt.Fprintf(hash, "%q\n", in.gitConfig)
	}
	for _, name := range slices.Sorted(maps.Keys(in.files)) {
		if in.target.Repo.IsSetupInput(name) || touches(name) {
			fmt.Fprintf(hash, "%q %s\n", name, in.files[name])
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
