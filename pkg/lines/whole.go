package lines

import (
	"bytes"
	"io"
)

// ToLineEnd returns a reader whose each Read lasts until a line has ended or the buffer is full.
//
// go-sse scans an unfinished event from its start after each Read, which takes quadratic time for a long answer that
// arrives in small pieces. Its buffer doubles whenever it is full, so with this reader the time is linear.
// No event is delayed, since an event is complete only at the end of a line.
func ToLineEnd(source io.Reader) io.Reader { return lineEndReader{source} }

type lineEndReader struct{ source io.Reader }

func (r lineEndReader) Read(buffer []byte) (int, error) {
	total := 0
	for total < len(buffer) {
		n, err := r.source.Read(buffer[total:])
		piece := buffer[total : total+n]
		total += n
		if err != nil || bytes.ContainsAny(piece, "\r\n") {
			return total, err
		}
	}
	return total, nil
}
