package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// usage holds the bytes that count against a tree's limit, for each file or folder at its top.
type usage map[string]int64

// usage returns what the chain's live contents will take once the draft is stored.
func (d *draft) usage() usage {
	u := usage{}
	counted := map[extent]bool{}
	replaced := make(map[string]bool, len(d.changes)+len(d.deleted))
	for _, path := range d.deleted {
		replaced[path] = true
	}
	for _, c := range d.changes {
		replaced[c.Path] = !c.Appends
		switch {
		case c.twin != nil:
		case c.isPending():
			u.add(c.Path, c.pendingBytes())
		default:
			u.add(c.Path, c.apply(nil, position{}, "").content.ownBytes(counted))
		}
	}
	for path, file := range d.own {
		if file != nil && !replaced[path] {
			u.add(path, file.content.ownBytes(counted))
		}
	}
	return u
}

func (u usage) add(path string, bytes int64) {
	top, _, _ := strings.Cut(path, "/")
	u[top] += bytes
}

func (u usage) total() int64 {
	var total int64
	for _, bytes := range u {
		total += bytes
	}
	return total
}

// check fails if the total passes a limit by more than the excess that it is allowed. A limit of zero is none.
func (u usage) check(limit, excess int64) error {
	if limit <= 0 || u.total() <= limit+excess {
		return nil
	}
	names := slices.SortedFunc(maps.Keys(u), func(a, b string) int { return cmp.Or(cmp.Compare(u[b], u[a]), cmp.Compare(a, b)) })
	var largest []string
	for _, name := range names[:min(len(names), 3)] {
		largest = append(largest, fmt.Sprintf("%q (%d MiB)", name, u[name]>>20))
	}
	return fmt.Errorf("it holds %d MiB and the limit is %d MiB (SHIM_MAX_WORKSPACE_MB); the largest paths are %s",
		u.total()>>20, limit>>20, strings.Join(largest, ", "))
}
