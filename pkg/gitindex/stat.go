package gitindex

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"
)

// Stat is what git remembers of a file on disk.
type Stat struct {
	// ChangeTime and ModTime are in Unix nanoseconds.
	ChangeTime, ModTime int64
	Device, User, Group uint32
	Inode               uint64
	Size                int64
}

// WithStat returns the index as a file, with stat data for the entries that are as they are in the index of a checkout.
// stat must return false unless the file at that path is still as it was checked out, since git will believe it unread.
func (x *Index) WithStat(checkout *Index, stat func(path string) (Stat, bool)) []byte {
	data := slices.Clone(x.data)[:len(x.data)-x.hashBytes]
	x.pair(checkout, func(own, checkedOut entry) {
		if !bytes.Equal(x.identity(own), checkout.identity(checkedOut)) {
			return
		}
		if found, ok := stat(own.path); ok {
			found.put(data[own.start:])
		}
	})
	return append(data, checksum(data, x.hashBytes)...)
}

// identity returns the bytes with an entry's mode, object and flags. The flags include the stage.
func (x *Index) identity(e entry) []byte {
	return x.data[e.start+modeStart : e.start+statEnd+x.hashBytes+flagsBytes]
}

// put writes the stat data into an entry. Git too keeps only the low 32 bits of each number.
func (s Stat) put(entry []byte) {
	const second = int64(time.Second)
	beforeMode := [...]int64{
		s.ChangeTime / second, s.ChangeTime % second,
		s.ModTime / second, s.ModTime % second,
		int64(s.Device), int64(s.Inode),
	}
	for i, number := range beforeMode {
		binary.BigEndian.PutUint32(entry[4*i:], uint32(number))
	}
	for i, number := range [...]uint32{s.User, s.Group, uint32(s.Size)} {
		binary.BigEndian.PutUint32(entry[modeEnd+4*i:], number)
	}
}

// Restat returns an index for a copy of its work tree. copied returns the stat data of a file and of its copy.
// An entry gets the copy's only if it has the original's, which shows that the file is as git last read it. The others get none.
func Restat(original []byte, copied func(path string) (from, to Stat, ok bool)) ([]byte, error) {
	x, err := Parse(original)
	if err != nil {
		return nil, err
	}
	data := x.data[:len(x.data)-x.hashBytes]
	for _, e := range x.entries {
		// Parse has moved no entry.
		if from, to, ok := copied(e.path); ok && from.isIn(original[e.start:]) {
			to.put(data[e.start:])
		}
	}
	return append(data, checksum(data, x.hashBytes)...), nil
}

// isIn reports whether an entry has the same times, inode and size.
func (s Stat) isIn(entry []byte) bool {
	const timesEnd, inodeStart, sizeStart = 16, 20, 36
	var own [statEnd]byte
	s.put(own[:])
	return bytes.Equal(own[:timesEnd], entry[:timesEnd]) &&
		bytes.Equal(own[inodeStart:modeStart], entry[inodeStart:modeStart]) &&
		bytes.Equal(own[sizeStart:], entry[sizeStart:statEnd])
}
