package shadow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// PatchRequest asks for the patches of some of the files that differ between two trees.
type PatchRequest struct {
	From, To string
	// Files get LeftOut set if they have no patch.
	Files []*diff.File
	// Differing are the paths of all files that differ, in git's order.
	Differing []string
	// Limit bounds the files' bytes, before and after.
	Limit int64
	// ForReading gives "Binary files differ" in place of what `git apply` needs of those.
	ForReading bool
}

// Patches calls use with each file's patch, which is valid UTF-8: a file that is not counts as binary.
// No attribute plays a part, so none can hide a change.
func (s *Shadow) Patches(ctx context.Context, request PatchRequest, use func(*diff.File, []byte) error) error {
	wanted, err := s.fitToLimit(ctx, request.Files, request.Limit)
	if err != nil {
		return err
	}
	request.Files = wanted
	var notText []*diff.File
	err = s.eachPatch(ctx, s.git, request, func(file *diff.File, patch []byte) error {
		if diff.IsText(patch) {
			return use(file, patch)
		}
		notText = append(notText, file)
		return nil
	})
	if err != nil {
		return err
	}
	request.Files = notText
	return s.eachPatch(ctx, s.git.Set("diff.default.binary", "true"), request, use)
}

// fitToLimit returns the files that git has, and that fit. It marks the rest.
func (s *Shadow) fitToLimit(ctx context.Context, files []*diff.File, limit int64) (fitting []*diff.File, err error) {
	var ids []string
	for _, file := range files {
		ids = append(ids, blobsOf(file)...)
	}
	var sizes []string
	if len(ids) > 0 {
		listed, err := s.git.RunWithInput(ctx, gitcmd.JoinLines(ids), "cat-file", "--batch-check=%(objectsize)")
		if err != nil {
			return nil, err
		}
		sizes = strings.Split(listed, "\n")
	}
	if len(sizes) != len(ids) {
		return nil, errors.New("git cat-file did not answer for each file")
	}
	for _, file := range files {
		file.LeftOut = ""
		var total int64
		for range blobsOf(file) {
			size, err := strconv.ParseInt(sizes[0], 10, 64)
			if err != nil {
				file.LeftOut = diff.NoCopy
			}
			total += size
			sizes = sizes[1:]
		}
		if total > limit {
			file.LeftOut = diff.TooLarge
		}
		if file.LeftOut == "" {
			limit -= total
			fitting = append(fitting, file)
		}
	}
	return fitting, nil
}

func blobsOf(file *diff.File) (ids []string) {
	for _, side := range []diff.Version{file.Before, file.After} {
		if side.Mode != 0 && side.Mode != diff.Submodule {
			ids = append(ids, side.ID)
		}
	}
	return ids
}

func (s *Shadow) eachPatch(ctx context.Context, git gitcmd.Runner, request PatchRequest, use func(*diff.File, []byte) error) error {
	if len(request.Files) == 0 {
		return nil
	}
	command, err := s.patchCommand(ctx, request)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := git.Stream(ctx, nil, &out, command...); err != nil {
		return err
	}
	patches, err := splitPatches(out.Bytes())
	if err != nil {
		return err
	}
	for _, file := range request.Files {
		patch, found := patches[file.Path]
		if !found {
			return fmt.Errorf("git diff-tree gave no patch for %q", file.Path)
		}
		if err := use(file, patch); err != nil {
			return err
		}
	}
	return nil
}

// patchCommand returns the command that prints the patches of the request's files, and of no others.
func (s *Shadow) patchCommand(ctx context.Context, request PatchRequest) ([]string, error) {
	form := "--binary"
	if request.ForReading {
		form = "--patch"
	}
	if len(request.Files) == len(request.Differing) {
		return s.diffTree(request.From, request.To, []string{s.scope}, form), nil
	}
	var paths []string
	for _, file := range request.Files {
		paths = append(paths, file.Path)
	}
	// To git, a path also stands for all that lies below it.
	isAlsoFolder := func(name string) bool {
		next, _ := slices.BinarySearch(request.Differing, name+"/")
		return next < len(request.Differing) && strings.HasPrefix(request.Differing[next], name+"/")
	}
	if fitsCommandLine(paths) && !slices.ContainsFunc(paths, isAlsoFolder) {
		return s.diffTree(request.From, request.To, paths, form), nil
	}
	from, to, err := s.treesOf(ctx, request.Files)
	return s.diffTree(from, to, []string{s.scope}, form), err
}

// treesOf makes two trees that hold only these files, before and after.
func (s *Shadow) treesOf(ctx context.Context, files []*diff.File) (from, to string, err error) {
	before := map[string]diff.Version{}
	after := map[string]diff.Version{}
	for _, file := range files {
		before[file.Path] = file.Before
		after[file.Path] = file.After
	}
	if from, err = s.Overlay(ctx, "", before); err != nil {
		return "", "", err
	}
	to, err = s.Overlay(ctx, "", after)
	return from, to, err
}

// splitPatches returns each path's part of what `diff-tree -z --raw --patch` prints: a list of the
// changes, an empty entry, and then their patches in the same order.
func splitPatches(out []byte) (map[string][]byte, error) {
	const header = "diff --git "
	patches := map[string][]byte{}
	listed, rest, _ := bytes.Cut(out, []byte("\x00\x00"))
	for _, change := range gitcmd.ParseRaw(string(listed)) {
		parts := 1
		if change.Status == 'T' { // a file that became a link is deleted and then made
			parts = 2
		}
		end := 0
		for range parts {
			if !bytes.HasPrefix(rest[end:], []byte(header)) {
				return nil, fmt.Errorf("git diff-tree gave no patch for %q", change.Path)
			}
			// No other line of a patch can start with the header.
			if next := bytes.Index(rest[end:], []byte("\n"+header)); next >= 0 {
				end += next + 1
			} else {
				end = len(rest)
			}
		}
		patches[change.Path] = rest[:end]
		rest = rest[end:]
	}
	if len(rest) > 0 {
		return nil, errors.New("git diff-tree gave more patches than it listed")
	}
	return patches, nil
}
