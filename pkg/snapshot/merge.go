package snapshot

import (
	"cmp"
	"context"
	"slices"
)

// merge reads the files of a view in the order of comparePaths. It holds one page of each pack.
type merge struct {
	view *view
	// cursors has one for each layer with entries left. They are sorted by their path, and then from the lowest layer up.
	cursors []*cursor
}

// cursor is a place in a layer's entries.
type cursor struct {
	layer
	// height is the layer's place in its view.
	height int
	// rest is what is left of the page with that number, and path is the whole path of its first entry.
	page int
	rest []entry
	path string
}

func (c *cursor) apply(before *File) *File { return c.rest[0].apply(before, c.at, c.mount) }

// filesFrom begins a merge at a path, which need not exist.
func (v *view) filesFrom(path string) (*merge, error) {
	m := &merge{view: v}
	for height, l := range v.layers {
		if err := m.place(&cursor{layer: l, height: height}, path); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// next returns the next file, or nil at the end.
func (m *merge) next() (*File, error) {
	var file *File
	for file == nil && len(m.cursors) > 0 {
		if ctx := m.view.pages.ctx; ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		path := m.cursors[0].path
		for len(m.cursors) > 0 && m.cursors[0].path == path {
			c := m.takeFirst()
			file = c.apply(file)
			c.rest = c.rest[1:]
			if err := m.insert(c); err != nil {
				return nil, err
			}
		}
	}
	return file, nil
}

// skipTo passes over the files before a path, without loading the pages in between.
func (m *merge) skipTo(path string) error {
	var behind []*cursor
	for len(m.cursors) > 0 && comparePaths(m.cursors[0].path, path) < 0 {
		behind = append(behind, m.takeFirst())
	}
	for _, c := range behind {
		if err := m.place(c, path); err != nil {
			return err
		}
	}
	return nil
}

func (m *merge) takeFirst() *cursor {
	first := m.cursors[0]
	m.cursors = slices.Delete(m.cursors, 0, 1)
	return first
}

// place moves a cursor to a path, and inserts it.
func (m *merge) place(c *cursor, path string) error {
	inner, ok := c.within(path)
	if !ok && comparePaths(path, c.mount) > 0 {
		return nil // All of the layer lies before the path.
	}
	if !ok {
		inner = ""
	}
	var err error
	if c.page, c.rest, err = m.view.seek(c.layer, inner); err != nil {
		return err
	}
	return m.insert(c)
}

// insert puts a cursor in its place among the others, unless it has reached the end of its layer.
func (m *merge) insert(c *cursor) error {
	for len(c.rest) == 0 {
		c.page++
		if c.page >= c.pageCount() {
			return nil
		}
		var err error
		if c.rest, err = m.view.entries(c.layer, c.page); err != nil {
			return err
		}
	}
	c.path = join(c.mount, c.rest[0].Path)
	place, _ := slices.BinarySearchFunc(m.cursors, c, func(a, b *cursor) int {
		return cmp.Or(comparePaths(a.path, b.path), cmp.Compare(a.height, b.height))
	})
	m.cursors = slices.Insert(m.cursors, place, c)
	return nil
}
