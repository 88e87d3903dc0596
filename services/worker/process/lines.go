package process

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"log/slog"
	"runtime/debug"
)

// Line is one line of a CLI's output, without its end.
type Line struct {
	Data   []byte
	Stderr bool
	// Cut says that the line passed the limit, and that the text in it has been shortened.
	Cut bool
}

// readLines reads until the input ends, in memory that limit bounds.
func readLines(input io.Reader, limit int, deliver func(Line)) {
	defer func() { // the output then ends, and with it one CLI rather than the worker
		if value := recover(); value != nil {
			slog.Error("reading a CLI's output panicked", "panic", value, "stack", string(debug.Stack()))
		}
	}()
	reader := bufio.NewReaderSize(input, 64<<10)
	for err := error(nil); err == nil; {
		var line Line
		line, err = readLine(reader, limit)
		line.Data = bytes.TrimRight(line.Data, "\r\n")
		if len(line.Data) > 0 {
			deliver(line)
		}
	}
}

func readLine(reader *bufio.Reader, limit int) (Line, error) {
	var line Line
	var cutter stringCutter
	for {
		piece, err := reader.ReadSlice('\n')
		if !line.Cut && len(line.Data)+len(piece) > limit {
			line = Line{Cut: true, Data: cutter.append(line.Data[:0], line.Data, limit)}
		}
		if line.Cut {
			line.Data = cutter.append(line.Data, piece, limit)
		} else {
			line.Data = append(line.Data, piece...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

// stringCutter shortens a line of JSON and keeps it valid, so that a huge tool result loses its
// text while the line that ends a turn still ends it. The first half of the limit is kept as it
// is; after that, only the start of each string. What is still too long is no longer JSON.
type stringCutter struct {
	inString bool
	// escape is how many bytes of an escape are still to come, or -1 just after its backslash.
	escape int
	length int
	cut    bool
}

const keptOfEachString = 128

func (c *stringCutter) append(out, piece []byte, limit int) []byte {
	for _, b := range piece {
		switch {
		case c.escape == -1 && b == 'u':
			c.escape = 4
		case c.escape != 0:
			c.escape = max(c.escape-1, 0)
		case b == '"':
			*c = stringCutter{inString: !c.inString}
		case c.inString:
			startsCharacter := b&0xC0 != 0x80
			c.cut = c.cut || startsCharacter && c.length >= keptOfEachString && len(out) >= limit/2
			if b == '\\' {
				c.escape = -1
			}
		}
		c.length++
		if !c.cut && len(out) < limit {
			out = append(out, b)
		}
	}
	return out
}
