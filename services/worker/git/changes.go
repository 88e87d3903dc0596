package git

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/diff"
)

// Changes returns what differs between two trees or commits, with up to limit bytes of contents.
// From nothing, all is new.
func (s *Shadow) Changes(ctx context.Context, from, to string, limit int64) (set diff.Set, err error) {
	if from == "" {
		from, err = s.git.run(ctx, "hash-object", "-t", "tree", "--stdin")
	}
	if err != nil || from == to {
		return set, err
	}
	listed, err := s.git.run(ctx, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules", from, to, "--", s.scope)
	if err != nil {
		return set, err
	}
	changes, ids := parseRawDiff(listed)
	checked, err := s.git.pipe(ctx, lines(ids), "cat-file", "--batch-check=%(objectsize)")
	sizes := strings.Split(string(checked), "\n")
	if err != nil || len(sizes) < len(ids) {
		return set, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	var wanted []string
	var versions []*diff.Version
	for _, change := range changes {
		sides := slices.DeleteFunc([]*diff.Version{change.Before, change.After}, func(v *diff.Version) bool { return v == nil })
		var size int64
		for _, line := range sizes[:len(sides)] {
			bytes, err := strconv.ParseInt(line, 10, 64)
			if size += bytes; err != nil {
				return set, fmt.Errorf("git has no copy of %q as it was", change.Path)
			}
		}
		if size > limit {
			set.TooLarge = append(set.TooLarge, change.Path)
		} else {
			limit, set.Changes = limit-size, append(set.Changes, change)
			wanted, versions = append(wanted, ids[:len(sides)]...), append(versions, sides...)
		}
		ids, sizes = ids[len(sides):], sizes[len(sides):]
	}
	contents, err := s.git.pipe(ctx, lines(wanted), "cat-file", "--batch=%(objectsize)")
	for _, version := range versions {
		header, rest, _ := bytes.Cut(contents, []byte("\n"))
		size, sizeErr := strconv.Atoi(string(header))
		if sizeErr != nil || size >= len(rest) {
			return diff.Set{}, cmp.Or(err, io.ErrUnexpectedEOF)
		}
		version.Content, contents = rest[:size], rest[size+1:]
	}
	return set, err
}

func lines(words []string) string { return strings.Join(append(slices.Clip(words), ""), "\n") }

// parseRawDiff returns the changes without contents, and the name of each version that they have, in order.
func parseRawDiff(listed string) (changes []diff.Change, ids []string) {
	for entry := range slices.Chunk(fields(listed), 2) {
		var modes [2]uint32
		var names [2]string
		if _, err := fmt.Sscanf(entry[0], ":%o %o %s %s", &modes[0], &modes[1], &names[0], &names[1]); err != nil || len(entry) < 2 {
			continue
		}
		var sides [2]*diff.Version
		for i, mode := range modes {
			if mode == diff.Regular || mode == diff.Executable || mode == diff.Symlink {
				sides[i], ids = &diff.Version{Mode: mode}, append(ids, names[i])
			}
		}
		if sides[0] != sides[1] {
			changes = append(changes, diff.Change{Path: entry[1], Before: sides[0], After: sides[1]})
		}
	}
	return changes, ids
}
