// Package lines reads newline-delimited JSON in bounded memory.
//
// A line that passes the limit does not end the stream, as it does with bufio.Scanner. It is
// shortened, and reading goes on with the next line.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// TailBytes is how much of a cut line's end is kept in Line.Tail, the line ending included.
const TailBytes = 256

// Line is one line of input, without its line ending. The caller may keep its slices.
type Line struct {
	Data []byte
	// Cut reports that the line passed the limit. Data then holds its start unchanged, and only the
	// start of each string after the first half of the limit. That is still valid JSON, unless the
	// line was too long even without its strings.
	Cut bool
	// Tail is the unchanged end of a cut line. It lets a caller find a last field that Data has lost.
	Tail []byte
}

// Reader reads lines. It is not safe for concurrent use.
type Reader struct {
	input *bufio.Reader
	limit int
	// err is the error that ended the input.
	err error
}

// NewReader returns a Reader that cuts lines of more than limit bytes, the line ending included.
func NewReader(input io.Reader, limit int) *Reader {
	return &Reader{input: bufio.NewReaderSize(input, 64<<10), limit: limit}
}

// Next returns the next line that is not empty. The last line needs no line ending. After it,
// Next returns the error that ended the input, which is io.EOF at a clean end.
func (r *Reader) Next() (Line, error) {
	for r.err == nil {
		line := r.read()
		line.Data = bytes.TrimRight(line.Data, "\r\n")
		line.Tail = bytes.TrimRight(line.Tail, "\r\n")
		if len(line.Data) > 0 {
			return line, nil
		}
	}
	return Line{}, r.err
}

// read returns one line with its line ending.
func (r *Reader) read() Line {
	var data []byte
	for {
		piece, more := r.readPiece()
		if len(data)+len(piece) > r.limit {
			return r.readCut(data, piece, more)
		}
		data = append(data, piece...)
		if !more {
			return Line{Data: data}
		}
	}
}

// readCut finishes a line that passes the limit with piece. It shortens start in place.
func (r *Reader) readCut(start, piece []byte, more bool) Line {
	tail := appendTail(nil, start)
	short := shortener{out: start[:0], limit: r.limit}
	short.write(start)
	for {
		tail = appendTail(tail, piece)
		short.write(piece)
		if !more {
			return Line{Data: short.out, Cut: true, Tail: tail}
		}
		piece, more = r.readPiece()
	}
}

// readPiece returns the next part of a line, which is valid until the next call, and whether the line goes on.
func (r *Reader) readPiece() (piece []byte, more bool) {
	piece, err := r.input.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return piece, true
	}
	r.err = err
	return piece, false
}

// appendTail returns the last TailBytes of tail and piece together.
func appendTail(tail, piece []byte) []byte {
	tail = append(tail, piece[max(0, len(piece)-TailBytes):]...)
	return tail[max(0, len(tail)-TailBytes):]
}
