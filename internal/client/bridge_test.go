package client

import (
	"bufio"
	"bytes"
	"testing"
)

func FuzzALineIsReadWholeOrInBoundedMemory(f *testing.F) {
	f.Add([]byte(`{"id":1}` + "\nrest"))
	f.Add(bytes.Repeat([]byte("x"), 5000))
	f.Fuzz(func(t *testing.T, input []byte) {
		const limit = 1000
		line, tooLong, _ := readLine(bufio.NewReaderSize(bytes.NewReader(input), 16), limit)
		want := bytes.SplitAfterN(input, []byte("\n"), 2)[0]
		if tooLong != (len(want) > limit) || len(line) > limit || !tooLong && !bytes.Equal(line, want) {
			t.Errorf("a line of %d bytes gave %d, too long: %v", len(want), len(line), tooLong)
		}
	})
}
