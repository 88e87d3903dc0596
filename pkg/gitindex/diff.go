package gitindex

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"strconv"
)

// Diff returns the patch that makes target of source. Its size follows the entries and the folders that differ.
func Diff(source, target *Index) []byte {
	d := &differ{source: source, target: target}
	target.pair(source, func(own, others entry) { d.match(others.span, own.span) })

	seed := maphash.MakeSeed()
	folders := map[uint64]span{}
	for key, record := range source.folders(seed) {
		folders[key] = record
	}
	for key, record := range target.folders(seed) {
		d.match(folders[key], record)
	}
	d.flush(len(target.data))
	return d.patch
}

// differ builds a patch. It holds back each run of copied bytes for as long as the run grows.
type differ struct {
	source, target *Index
	patch          []byte
	// from and to are that run, in the source and in the target.
	from, to span
	// read is how much of the source the steps in patch consume.
	read int
}

// match copies a part of the target from the source, if they are equal and a patch can reach it without going back.
func (d *differ) match(from, to span) {
	if from.start < d.from.end || !bytes.Equal(d.source.bytesOf(from), d.target.bytesOf(to)) {
		return
	}
	if from.start != d.from.end || to.start != d.to.end {
		d.flush(to.start)
		d.from.start = from.start
		d.to.start = to.start
	}
	d.from.end = from.end
	d.to.end = to.end
}

// flush adds a step with the run, and with the target's bytes from there to end.
func (d *differ) flush(end int) {
	for _, number := range []int{d.from.start - d.read, d.from.end - d.from.start, end - d.to.end} {
		d.patch = binary.AppendUvarint(d.patch, uint64(number))
	}
	d.patch = append(d.patch, d.target.data[d.to.end:end]...)
	d.read = d.from.end
}

// folders yields the records of the cache tree, each with a hash of its folder's path. It stops at one that is malformed.
func (x *Index) folders(seed maphash.Seed) iter.Seq2[uint64, span] {
	type parent struct {
		key uint64
		// awaited is the number of its subfolders that are still to come.
		awaited int
	}
	type child struct {
		parent uint64
		name   string
	}
	return func(yield func(uint64, span) bool) {
		parents := []parent{{awaited: 1}}
		rest := x.tree
		for len(parents) > 0 {
			last := &parents[len(parents)-1]
			if last.awaited <= 0 {
				parents = parents[:len(parents)-1]
				continue
			}
			last.awaited--
			name, subfolders, length := x.parseFolder(x.bytesOf(rest))
			key := maphash.Comparable(seed, child{parent: last.key, name: name})
			if length == 0 || !yield(key, span{start: rest.start, end: rest.start + length}) {
				return
			}
			rest.start += length
			parents = append(parents, parent{key: key, awaited: subfolders})
		}
	}
}

// parseFolder reads the first record of a cache tree. The length is 0 if there is none.
func (x *Index) parseFolder(data []byte) (name string, subfolders, length int) {
	nameBytes, rest, _ := bytes.Cut(data, []byte{0})
	counts, rest, isEnded := bytes.Cut(rest, []byte("\n"))
	entries, subfolderCount, _ := bytes.Cut(counts, []byte(" "))
	subfolders, err := strconv.Atoi(string(subfolderCount))
	length = len(data) - len(rest)
	if !bytes.HasPrefix(entries, []byte("-")) { // Only a record that is up to date names a tree.
		length += x.hashBytes
	}
	if !isEnded || err != nil || length > len(data) {
		return "", 0, 0
	}
	return string(nameBytes), subfolders, length
}
