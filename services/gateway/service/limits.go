package service

import (
	"cmp"
	"errors"
	"math"
	"time"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/job"
)

// Limits say how long a call waits, in seconds, and how many characters of text it returns. Nil is no limit.
type Limits struct {
	WaitS    *float64
	MaxChars *float64
	// TimeoutS is how long the call's job may run, if the call says so. A connection has no default for it.
	TimeoutS *float64
}

// Check fails if a limit is out of range.
func (l Limits) Check() error {
	if l.WaitS != nil && (*l.WaitS < 0 || math.IsNaN(*l.WaitS)) {
		return errors.New("wait_s must be 0 or more")
	}
	if l.MaxChars != nil && (*l.MaxChars < 1 || math.IsNaN(*l.MaxChars)) {
		return errors.New("max_chars must be 1 or more")
	}
	return nil
}

func (l Limits) withDefaults(defaults Limits) Limits {
	l.WaitS = cmp.Or(l.WaitS, defaults.WaitS)
	l.MaxChars = cmp.Or(l.MaxChars, defaults.MaxChars)
	return l
}

// noTimeout is the timeout of a wait that has none.
const noTimeout time.Duration = -1

func (l Limits) timeout() time.Duration {
	if l.WaitS == nil {
		return noTimeout
	}
	return seconds(*l.WaitS)
}

// seconds converts a number of seconds, and saturates where that would overflow.
func seconds(value float64) time.Duration {
	return time.Duration(min(value, math.MaxInt32) * float64(time.Second))
}

// count converts a number of characters, and saturates where that would overflow.
func count(value float64) int { return int(min(value, math.MaxInt/2)) }

// pageSize bounds the text of one reply.
type pageSize struct {
	bytes int
	chars int
}

// pageSizeOf combines the connection's limit in bytes with a limit in characters, which may be nil.
func pageSizeOf(conn Connection, maxChars *float64) pageSize {
	size := pageSize{bytes: int(conn.Settings.MaxReplyBytes), chars: math.MaxInt}
	if maxChars != nil {
		size.chars = count(*maxChars)
	}
	return size
}

// cut returns as much of text as fits, and the offset of the rest in characters. That is 0 if nothing follows.
func (s pageSize) cut(text string) (page string, next int) {
	page = job.CutBytes(text, max(s.bytes, utf8.UTFMax))
	if s.chars < len(page) {
		page = job.CutChars(page, s.chars)
	}
	if len(page) == len(text) {
		return page, 0
	}
	return page, utf8.RuneCountInString(page)
}
