package gitindex

import (
	"bufio"
	"encoding/binary"
	"io"
)

// Patch streams what a patch from Diff makes of its source.
//
// A patch is a list of steps. Each has three unsigned varints: the bytes of the source to skip, the bytes of the source
// to copy, and the bytes to add. Those last bytes follow. A patch never goes back in its source, so neither is held in memory.
func Patch(source, patch io.Reader) io.Reader {
	steps := bufio.NewReader(patch)
	return &patcher{copied: io.LimitedReader{R: source}, added: io.LimitedReader{R: steps}, steps: steps}
}

type patcher struct {
	// copied and added are what is left of the current step.
	copied, added io.LimitedReader
	steps         io.ByteReader
}

func (p *patcher) Read(into []byte) (int, error) {
	for p.copied.N <= 0 && p.added.N <= 0 {
		if err := p.nextStep(); err != nil {
			return 0, err
		}
	}
	if p.copied.N > 0 {
		return readPart(&p.copied, into)
	}
	return readPart(&p.added, into)
}

func (p *patcher) nextStep() error {
	var skipped int64
	for _, number := range []*int64{&skipped, &p.copied.N, &p.added.N} {
		value, err := binary.ReadUvarint(p.steps)
		if err != nil {
			return err
		}
		*number = int64(value)
	}
	_, err := io.CopyN(io.Discard, p.copied.R, skipped)
	return err
}

// readPart reads a part of a step. The end of its reader is not the end of the patched file.
func readPart(part *io.LimitedReader, into []byte) (int, error) {
	return io.ReadFull(part, into[:min(int64(len(into)), part.N)])
}
