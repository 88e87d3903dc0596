package snapshot

// withoutOutput returns a tree without the set-up output that is untouched, and that git ignores.
func (s *scanner) withoutOutput(top *node) *node {
	if len(s.tree.marks.output) == 0 {
		return top
	}
	// Git tracks more only if something has changed, such as its index or a .gitignore. So a turn that has changed nothing asks nothing.
	pruned := s.pruneOutput(top, true)
	if !s.tree.baseline.isAssumed && pruned.holdsSameAs(s.tree.baseline.stamps) {
		return pruned
	}
	return s.pruneOutput(top, false)
}

func (s *scanner) pruneOutput(top *node, isAllIgnored bool) *node {
	pruned := map[string]*node{}
	for path, output := range s.tree.marks.output {
		pruned[path] = s.prune(path, top.find(path), output, isAllIgnored)
	}
	return top.with(pruned)
}

// prune returns what is to be saved of a path that the set-up has made, which may be nothing.
func (s *scanner) prune(path string, now, output *node, isIgnored bool) *node {
	isUntouched := now.looksLike(output)
	if !isUntouched && (!now.isDir() || !output.isDir()) {
		return now
	}
	wasSaved := s.tree.baseline.stamps.find(path) != nil
	// A part of a .git is of no use, so it is saved whole or not at all.
	if gitPart(path) == gitFolder && (wasSaved || !now.holdsSameAs(output)) {
		return now
	}
	isIgnored = isIgnored || !s.isTracked(path)
	kept := *now
	kept.children = []node{}
	for i := range now.children {
		child := &now.children[i]
		if saved := s.prune(join(path, child.name), child, output.child(child.name), isIgnored); saved != nil {
			kept.children = append(kept.children, *saved)
		}
	}
	// What has been saved once stays saved.
	if isUntouched && isIgnored && len(kept.children) == 0 && !wasSaved {
		return nil
	}
	return &kept
}
