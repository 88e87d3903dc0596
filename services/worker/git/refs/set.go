package refs

import (
	"slices"
	"strings"
)

// Set is a repository's branches and tags, as the text of a packed-refs file. Equal refs give equal sets.
// The zero Set says that the refs are not known, which differs from there being none.
type Set string

const header = "# pack-refs with: sorted \n"

// ParseSet returns the set that was written to a file, or the zero Set if the file was cut short.
func ParseSet(content []byte) Set {
	text := string(content)
	if !strings.HasPrefix(text, header) || !strings.HasSuffix(text, "\n") {
		return ""
	}
	return Set(text)
}

// Tips returns the objects that the refs point at, each once and in order.
func (s Set) Tips() []string {
	var tips []string
	for line := range strings.Lines(strings.TrimPrefix(string(s), header)) {
		if id, _, isRef := strings.Cut(line, " "); isRef {
			tips = append(tips, id)
		}
	}
	slices.Sort(tips)
	return slices.Compact(tips)
}

// TipsNotIn returns those of the tips that the other set does not have.
func (s Set) TipsNotIn(other Set) []string {
	known := other.Tips()
	return slices.DeleteFunc(s.Tips(), func(id string) bool {
		_, found := slices.BinarySearch(known, id)
		return found
	})
}

// Branch returns the commit of a branch, or "" if there is no such branch.
func (s Set) Branch(name string) string {
	before, _, found := strings.Cut(string(s), " "+branchPrefix+name+"\n")
	if !found {
		return ""
	}
	return before[strings.LastIndexByte(before, '\n')+1:]
}

// HasBranchAt reports whether a branch points at a commit, given by its whole hash.
func (s Set) HasBranchAt(commit string) bool {
	return strings.Contains(string(s), "\n"+commit+" "+branchPrefix)
}

// IsSHA256 reports whether the refs point at objects with SHA-256 hashes.
func (s Set) IsSHA256() bool {
	return strings.Index(strings.TrimPrefix(string(s), header), " ") == 64
}

// AsClone returns a clone's packed-refs, in which the branches are origin's. They still sort before the tags.
func (s Set) AsClone() string {
	return strings.ReplaceAll(string(s), " "+branchPrefix, " refs/remotes/origin/")
}

// Under returns a packed-refs file that has all the refs under a prefix in place of "refs/".
func (s Set) Under(prefix string) string {
	return strings.ReplaceAll(string(s), " refs/", " "+prefix)
}
