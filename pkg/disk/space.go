package disk

// exhaustedBytes is the free space below which a write has probably failed, or is about to.
const exhaustedBytes = 128 << 10

// Space is the room on a file system, in bytes. The zero value means that it is unknown.
type Space struct{ Free, Total uint64 }

// IsExhausted reports whether the file system is known to be full.
func (s Space) IsExhausted() bool { return s.Total > 0 && s.Free < exhaustedBytes }
