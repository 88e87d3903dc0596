package snapshot

import (
	"io/fs"
	"iter"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/disk"
)

// node is a file or a folder as it once was on this disk. A nil node is one that was not there.
// Nodes are not changed once they are in use, so the states of a tree at different times share their unchanged folders.
type node struct {
	name  string
	stamp stamp
	// allocated is how much of a regular file is on the disk.
	allocated int64
	// children are sorted by name.
	children     []node
	hasHardLinks bool
}

func nodeOf(info fs.FileInfo) node {
	n := node{name: info.Name(), stamp: stampOf(info), hasHardLinks: disk.HasHardLinks(info)}
	if info.Mode().IsRegular() {
		n.allocated = disk.Allocated(info)
	}
	return n
}

func (n *node) isDir() bool { return n != nil && n.stamp.mode.IsDir() }

func (n *node) isRegular() bool { return n != nil && n.stamp.mode.IsRegular() }

// looksLike reports whether both nodes exist and have the same stamp. It says nothing of what a folder holds.
func (n *node) looksLike(other *node) bool { return n != nil && other != nil && n.stamp == other.stamp }

func (n *node) entries() []node {
	if n == nil {
		return nil
	}
	return n.children
}

// sharesEntries reports whether two folders are known to hold the same, at any depth.
func (n *node) sharesEntries(other *node) bool {
	own := n.entries()
	others := other.entries()
	return len(own) == len(others) && (len(own) == 0 || &own[0] == &others[0])
}

// holdsSameAs reports whether all that two folders hold has the same stamps.
func (n *node) holdsSameAs(other *node) bool {
	isSame := true
	compareFolders("", other, n, func(string, *node, *node) { isSame = false })
	return isSame
}

// shareEntries makes a new folder use the entries of an earlier one, if they are equal.
func (n *node) shareEntries(earlier *node) {
	isEqual := slices.EqualFunc(n.children, earlier.entries(), func(a, b node) bool {
		return a.name == b.name && a.stamp == b.stamp && a.sharesEntries(&b)
	})
	if isEqual {
		n.children = earlier.entries()
	}
}

func (n *node) child(name string) *node {
	children := n.entries()
	i, found := slices.BinarySearchFunc(children, name, func(child node, name string) int { return strings.Compare(child.name, name) })
	if !found {
		return nil
	}
	return &children[i]
}

func (n *node) find(path string) *node {
	if path == "" {
		return n
	}
	for name := range strings.SplitSeq(path, "/") {
		n = n.child(name)
	}
	return n
}

// below yields all that the folder at a path holds, in the order of comparePaths.
func (n *node) below(path string) iter.Seq2[string, *node] {
	return func(yield func(string, *node) bool) { n.yieldBelow(path, yield) }
}

func (n *node) yieldBelow(path string, yield func(string, *node) bool) bool {
	for i := range n.entries() {
		child := &n.children[i]
		childPath := join(path, child.name)
		if !yield(childPath, child) || !child.yieldBelow(childPath, yield) {
			return false
		}
	}
	return true
}

// measure returns the number of the nodes below this one, and the bytes that all of them take on the disk.
func (n *node) measure() (files int, bytes int64) {
	if n == nil {
		return 0, 0
	}
	bytes = n.allocated
	for i := range n.children {
		innerFiles, innerBytes := n.children[i].measure()
		files += 1 + innerFiles
		bytes += innerBytes
	}
	return files, bytes
}

func (n *node) count() int {
	files, _ := n.measure()
	return files
}

// compareFolders visits each path below a folder whose stamp differs between two states, in the order of comparePaths.
func compareFolders(path string, before, now *node, visit func(path string, before, now *node)) {
	if now.sharesEntries(before) {
		return
	}
	earlier := before.entries()
	later := now.entries()
	for len(earlier)+len(later) > 0 {
		var was, is *node
		var name string
		if len(earlier) > 0 && (len(later) == 0 || earlier[0].name <= later[0].name) {
			was = &earlier[0]
			name = was.name
			earlier = earlier[1:]
		}
		if len(later) > 0 && (was == nil || was.name == later[0].name) {
			is = &later[0]
			name = is.name
			later = later[1:]
		}
		if !is.looksLike(was) {
			visit(join(path, name), was, is)
		}
		if !is.sharesEntries(was) {
			compareFolders(join(path, name), was, is, visit)
		}
	}
}

// with returns the folder with other nodes at some paths, where nil deletes a path. A folder that is given without
// entries keeps those that it has. A path whose folder does not exist is ignored.
func (n *node) with(changes map[string]*node) *node {
	changed := node{stamp: stamp{mode: fs.ModeDir}}
	if n != nil {
		changed = *n
	}
	changed.change("", sortedPaths(changes), changes)
	return &changed
}

// change applies the changes at these paths, which are sorted and all start with prefix, to a new node.
func (n *node) change(prefix string, paths []string, changes map[string]*node) {
	if len(paths) == 0 {
		return
	}
	rest := n.children
	n.children = make([]node, 0, len(rest))
	for len(paths) > 0 {
		name, _, _ := strings.Cut(paths[0][len(prefix):], "/")
		for len(rest) > 0 && rest[0].name < name {
			n.children = append(n.children, rest[0])
			rest = rest[1:]
		}
		var child *node
		if len(rest) > 0 && rest[0].name == name {
			child = new(rest[0])
			rest = rest[1:]
		}
		if paths[0] == prefix+name {
			child = child.replacedBy(changes[paths[0]], name)
			paths = paths[1:]
		}
		inner, _ := slices.BinarySearchFunc(paths, after(prefix+name), comparePaths)
		if child.isDir() {
			child.change(prefix+name+"/", paths[:inner], changes)
		}
		if child != nil {
			n.children = append(n.children, *child)
		}
		paths = paths[inner:]
	}
	n.children = append(n.children, rest...)
}

func (n *node) replacedBy(other *node, name string) *node {
	if other == nil {
		return nil
	}
	replaced := *other
	replaced.name = name
	if replaced.isDir() && replaced.children == nil {
		replaced.children = n.entries()
	}
	return &replaced
}
