// Package refs reads what a git server says of its refs, and writes that as a packed-refs file.
package refs

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
)

// Listing is a server's answer to the question which refs it has.
type Listing struct {
	// DefaultBranch is empty unless HEAD names a branch that has a commit.
	DefaultBranch string
	refs          map[string]target
}

// target is what a ref points at. If that is an annotated tag, peeled is what the tag points at.
type target struct{ id, peeled string }

func (t target) commit() string { return cmp.Or(t.peeled, t.id) }

// ParseLsRemote reads the output of `git ls-remote --symref`.
func ParseLsRemote(output string) Listing {
	listing := Listing{refs: map[string]target{}}
	var head string
	for line := range strings.SplitSeq(output, "\n") {
		id, name, _ := strings.Cut(line, "\t")
		if symbolic, isSymbolic := strings.CutPrefix(id, "ref: "); isSymbolic && name == "HEAD" {
			head = symbolic
		} else if tag, isPeeled := strings.CutSuffix(name, "^{}"); isPeeled {
			listing.add(tag, target{id: listing.refs[tag].id, peeled: id})
		} else {
			listing.add(name, target{id: id})
		}
	}
	listing.setHead(head)
	return listing
}

// ParseLsRefs reads the lines of an answer to ls-refs, as gitprotocol-v2(5) gives them.
func ParseLsRefs(lines []string) Listing {
	listing := Listing{refs: map[string]target{}}
	var head string
	for _, line := range lines {
		fields := strings.Split(line, " ")
		if len(fields) < 2 {
			continue
		}
		name := fields[1]
		points := target{id: fields[0]}
		for _, attribute := range fields[2:] {
			key, value, _ := strings.Cut(attribute, ":")
			if key == "peeled" {
				points.peeled = value
			} else if key == "symref-target" && name == "HEAD" {
				head = value
			}
		}
		listing.add(name, points)
	}
	listing.setHead(head)
	return listing
}

// add leaves out a ref that git would not accept, as a clone does. Its name may become that of a file.
func (l *Listing) add(name string, points target) {
	if isName(name) && IsID(points.id) && IsID(points.commit()) {
		l.refs[name] = points
	}
}

func (l *Listing) setHead(name string) {
	_, exists := l.refs[name]
	if branch, isBranch := strings.CutPrefix(name, branchPrefix); isBranch && exists {
		l.DefaultBranch = branch
	}
}

// IsID reports whether text is the whole hash of an object, in lower case.
func IsID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// forbidden has the rules of git-check-ref-format(1).
var forbidden = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$`)

func isName(name string) bool {
	return strings.HasPrefix(name, "refs/") && !forbidden.MatchString(name)
}

// IsEmpty reports whether the repository has no ref at all.
func (l Listing) IsEmpty() bool { return len(l.refs) == 0 }

// Prefixes returns those of the refs that Set needs, and that Find may choose for this name.
func Prefixes(name string) []string {
	prefixes := []string{"HEAD", branchPrefix, tagPrefix}
	if name != "" {
		prefixes = append(prefixes, candidates(name)...)
	}
	return prefixes
}

// candidates returns the refs that a name may stand for. A branch comes first, as it does for `git clone --branch`.
func candidates(name string) []string {
	return []string{branchPrefix + name, name, "refs/" + name, tagPrefix + name, "refs/remotes/" + name}
}

// Find returns the commit that a name or a whole hash stands for, or "" if there is none. If the name is that
// of a branch, it returns the branch too. A hash outranks a branch of that name, which could otherwise replace a pinned commit.
func (l Listing) Find(name string) (commit, branch string) {
	if id := strings.ToLower(name); IsID(id) {
		return l.peel(id), ""
	}
	for _, candidate := range candidates(name) {
		points, exists := l.refs[candidate]
		if !exists {
			continue
		}
		if branch, isBranch := strings.CutPrefix(candidate, branchPrefix); isBranch {
			return points.id, branch
		}
		return points.commit(), ""
	}
	return "", ""
}

// peel returns the commit of an annotated tag, and any other hash as it is.
func (l Listing) peel(id string) string {
	for _, points := range l.refs {
		if points.id == id {
			return points.commit()
		}
	}
	return id
}

// Set returns the branches and the tags.
func (l Listing) Set() Set {
	var text strings.Builder
	text.WriteString(header)
	for _, name := range slices.Sorted(maps.Keys(l.refs)) {
		if !strings.HasPrefix(name, branchPrefix) && !strings.HasPrefix(name, tagPrefix) {
			continue
		}
		points := l.refs[name]
		text.WriteString(points.id + " " + name + "\n")
		if points.peeled != "" {
			text.WriteString("^" + points.peeled + "\n")
		}
	}
	return Set(text.String())
}
