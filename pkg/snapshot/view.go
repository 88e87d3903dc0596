package snapshot

import (
	"context"
	"slices"
	"strings"
)

// view is the tree that a stack of packs describes. It loads only the pages that it is asked about, and keeps none itself.
// It is not safe for concurrent use.
type view struct {
	pages *contentReader
	// layers has the lowest pack first. An entry hides those for the same path below it.
	layers []layer
}

// layer is a pack in its place in a view.
type layer struct {
	*pack
	at position
	// mount is the folder that the pack's paths start from.
	mount string
}

// add lays the packs of a chain on top of the view.
func (v *view) add(ctx context.Context, base int, mount string) error {
	packs, err := v.pages.packs.chain(ctx, base)
	for i, p := range packs {
		v.layers = append(v.layers, layer{pack: p, at: position{base: base, pack: i + 1}, mount: mount})
	}
	return err
}

// pageCount takes the entries in the index itself as one page.
func (l layer) pageCount() int { return max(len(l.Pages), 1) }

func (v *view) entries(l layer, page int) ([]entry, error) {
	if len(l.Pages) == 0 {
		return l.Entries, nil
	}
	return v.pages.page(l.Pages[page], l.at)
}

// within returns a path as the layer would have it, or false if it is not below the layer's mount.
func (l layer) within(path string) (string, bool) {
	if l.mount == "" {
		return path, true
	}
	rest, ok := strings.CutPrefix(path, l.mount)
	if !ok {
		return "", false
	}
	return strings.CutPrefix(rest, "/")
}

// seek returns the page of a layer that would hold one of its paths, and that page's entries from the path on.
func (v *view) seek(l layer, path string) (int, []entry, error) {
	number, isFirst := slices.BinarySearchFunc(l.Pages, path, func(p page, path string) int { return comparePaths(p.First, path) })
	if !isFirst {
		number = max(number-1, 0)
	}
	entries, err := v.entries(l, number)
	start, _ := slices.BinarySearchFunc(entries, path, func(e entry, path string) int { return comparePaths(e.Path, path) })
	return number, entries[start:], err
}

// find returns the file at a path, or nil.
func (v *view) find(path string) (*File, error) {
	// These are the entries that make the file, newest first. Only one that appends needs an older one.
	var found []*cursor
	for _, l := range slices.Backward(v.layers) {
		inner, ok := l.within(path)
		if !ok {
			continue
		}
		_, entries, err := v.seek(l, inner)
		if err != nil {
			return nil, err
		}
		if len(entries) == 0 || entries[0].Path != inner {
			continue
		}
		found = append(found, &cursor{layer: l, rest: entries})
		if !entries[0].Appends {
			break
		}
	}
	var file *File
	for _, c := range slices.Backward(found) {
		file = c.apply(file)
	}
	return file, nil
}

// each visits all the files, in the order of comparePaths.
func (v *view) each(visit func(*File) error) error {
	files, err := v.filesFrom("")
	if err != nil {
		return err
	}
	for {
		file, err := files.next()
		if file == nil {
			return err
		}
		if err := visit(file); err != nil {
			return err
		}
	}
}
