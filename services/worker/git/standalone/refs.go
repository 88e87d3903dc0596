package standalone

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/refs"
)

// Refs are read here and not by git, which refuses to list them once one of their objects is missing.

const (
	remotesPrefix  = "refs/remotes/"
	originBranches = remotesPrefix + "origin/"
	tagsPrefix     = "refs/tags/"
	// stashLog is the only record of all stashes but the last.
	stashLog = "logs/refs/stash"
)

// pseudoRefs returns the files outside refs/ that name the commits of work in progress.
func pseudoRefs() []string {
	return []string{
		"HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD",
		"rebase-merge/onto", "rebase-merge/orig-head", "rebase-apply/onto", "rebase-apply/orig-head",
	}
}

// ref is a ref that is not symbolic.
type ref struct {
	name string
	id   string
	// peeled is the commit of an annotated tag, if that is known.
	peeled string
}

func (r ref) commit() string { return cmp.Or(r.peeled, r.id) }

// mayBeUpstream reports whether a clone or a fetch may have made the ref, so that the remote can bring it back.
// In a copy, any ref may have come with it.
func (b *borrower) mayBeUpstream(r ref) bool {
	return b.origin.isCopy || strings.HasPrefix(r.name, originBranches) || strings.HasPrefix(r.name, tagsPrefix)
}

// parsePackedRefs reads a packed-refs file, and passes over the lines that it does not understand.
func parsePackedRefs(content string) []ref {
	var packed []ref
	for line := range strings.Lines(content) {
		line = strings.TrimSuffix(line, "\n")
		id, name, _ := strings.Cut(line, " ")
		peeled, isPeeled := strings.CutPrefix(line, "^")
		switch {
		case isPeeled && len(packed) > 0 && refs.IsID(peeled):
			packed[len(packed)-1].peeled = peeled
		case strings.HasPrefix(name, "refs/") && refs.IsID(id):
			packed = append(packed, ref{name: name, id: id})
		}
	}
	return packed
}

// formatPackedRefs has no header, and so promises git neither an order nor that each tag is peeled.
func formatPackedRefs(list []ref) string {
	var content strings.Builder
	for _, r := range list {
		content.WriteString(r.id + " " + r.name + "\n")
		if r.peeled != "" {
			content.WriteString("^" + r.peeled + "\n")
		}
	}
	return content.String()
}

// refs returns the repository's refs, packed and loose, sorted by name.
func (b *borrower) refs() []ref {
	byName := map[string]ref{}
	for _, r := range parsePackedRefs(b.read(packedRefsFile)) {
		byName[r.name] = r
	}
	_ = fs.WalkDir(b.root.FS(), "refs", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, ".lock") || strings.ContainsAny(name, " \n") {
			return nil // git would pass it over too.
		}
		if id := strings.TrimSpace(b.read(name)); refs.IsID(id) {
			byName[name] = ref{name: name, id: id}
		}
		return nil
	})
	return slices.SortedFunc(maps.Values(byName), func(a, b ref) int { return strings.Compare(a.name, b.name) })
}

// unnamedTips returns the commits that are in use although no ref may name them: a detached HEAD, a merge or rebase, and stashes.
func (b *borrower) unnamedTips() []string {
	otherHeads, _ := fs.Glob(b.root.FS(), "worktrees/*/HEAD") // The pattern is valid.
	var words []string
	for _, name := range slices.Concat(pseudoRefs(), otherHeads) {
		words = append(words, strings.Fields(b.read(name))...)
	}
	for line := range strings.Lines(b.read(stashLog)) {
		if fields := strings.Fields(line); len(fields) > 1 {
			words = append(words, fields[1])
		}
	}
	return onlyObjectIDs(words)
}

func onlyObjectIDs(words []string) []string {
	return slices.DeleteFunc(words, func(word string) bool { return !refs.IsID(word) })
}

// idsOf returns the objects that the refs name.
func idsOf(list []ref) []string {
	ids := make([]string, len(list))
	for i, r := range list {
		ids[i] = r.id
	}
	return ids
}

// distinct sorts IDs in place, and returns each once.
func distinct(ids []string) []string {
	slices.Sort(ids)
	return slices.Compact(ids)
}
