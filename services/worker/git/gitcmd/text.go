package gitcmd

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// This file reads and writes what passes through git's standard streams.

// SplitAtNUL splits what git prints with -z.
func SplitAtNUL(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// JoinLines ends each word with a line break.
func JoinLines(words []string) string { return strings.Join(append(slices.Clip(words), ""), "\n") }

// JoinWithNUL ends each word with a NUL, as git reads them with -z.
func JoinWithNUL(words []string) string { return strings.Join(append(slices.Clip(words), ""), "\x00") }

// LinesOf returns words as a command's input.
func LinesOf(words ...string) io.Reader { return strings.NewReader(JoinLines(words)) }

// Excluding returns the revisions that leave out those commits and their ancestors.
func Excluding(commits []string) []string {
	revisions := make([]string, len(commits))
	for i, commit := range commits {
		revisions[i] = "^" + commit
	}
	return revisions
}

// SomeOf names the first of many paths, for a message.
func SomeOf(paths []string) string {
	const most = 20
	if len(paths) > most {
		return fmt.Sprintf("%q and %d more", paths[:most], len(paths)-most)
	}
	return fmt.Sprintf("%q", paths)
}

// RawChange is one entry of git's raw diff format.
type RawChange struct {
	diff.File
	Status rune
}

// ParseRaw reads that format, as git prints it with -z.
func ParseRaw(listed string) (changes []RawChange) {
	for entry := range slices.Chunk(SplitAtNUL(listed), 2) {
		var c RawChange
		_, err := fmt.Sscanf(entry[0], ":%o %o %s %s %c", &c.Before.Mode, &c.After.Mode, &c.Before.ID, &c.After.ID, &c.Status)
		if err != nil || len(entry) < 2 {
			continue
		}
		for _, side := range []*diff.Version{&c.Before, &c.After} {
			if side.Mode == 0 {
				side.ID = ""
			}
		}
		c.Path = entry[1]
		changes = append(changes, c)
	}
	return changes
}
