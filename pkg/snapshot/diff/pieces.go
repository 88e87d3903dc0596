package diff

import (
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/blob"
)

// piecesPatch is the patch of a set of format 2: a line for each file that was left out, and then each file's piece.
type piecesPatch struct {
	set        *streamedSet
	filesField int
	refs       map[int]*blob.Ref
	// onlyPath, if set, leaves all other files out.
	onlyPath string

	leftOutChars int
	pieceChars   int64
}

// errPageFull ends a pass over a set.
var errPageFull = errors.New("the page is full")

func openPieces(set *streamedSet, scope Scope, reserve func(int64) error) (*piecesPatch, error) {
	p := &piecesPatch{set: set, filesField: turnField}
	if scope == SinceStart {
		p.filesField = totalField
	}
	var err error
	p.refs, err = set.scan(p.filesField, func(file File) error {
		if file.LeftOut != "" {
			p.leftOutChars += utf8.RuneCountInString(leftOutLine(file.Path, file.LeftOut))
		}
		p.pieceChars += int64(max(file.Patch.Chars, 0))
		return nil
	})
	if err != nil {
		return nil, err
	}
	// Pieces are read while the set is. If both are short, that is within what Open has reserved.
	if !set.isInMemory() || p.Size() > startBytes {
		err = reserve(streamBytes + openBlobs*chunkBytes)
	}
	return p, err
}

func (p *piecesPatch) Size() int64 { return int64(p.leftOutChars) + p.pieceChars }

func (p *piecesPatch) Write(out io.Writer) error {
	page := asPage(out)
	if p.leftOutChars > 0 && (p.onlyPath != "" || !page.Skip(p.leftOutChars)) {
		if err := p.eachFile(page, func(file File) error { return writeLeftOut(page, file) }); err != nil {
			return err
		}
	}
	reader := newReader(p.set.ctx, p.set.blobs, p.refs)
	return p.eachFile(page, func(file File) error {
		if file.Patch.Chars <= 0 || page.Skip(file.Patch.Chars) {
			return nil
		}
		return reader.write(page, file.Patch)
	})
}

func (p *piecesPatch) EachChange(visit func(Change)) error {
	return p.eachFile(asPage(io.Discard), func(file File) error {
		visit(Change{
			Path:      file.Path,
			IsAdded:   file.Before.Mode == 0,
			IsDeleted: file.After.Mode == 0,
			Version:   fmt.Sprintf("%.12s-%.12s-%o", file.Before.ID, file.After.ID, file.After.Mode),
		})
		return nil
	})
}

func (p *piecesPatch) Only(path string) Patch {
	part := *p
	part.onlyPath = path
	return &part
}

// eachFile visits the files until the page is full.
func (p *piecesPatch) eachFile(page Page, visit func(File) error) error {
	_, err := p.set.scan(p.filesField, func(file File) error {
		if page.IsFull() {
			return errPageFull
		}
		if p.onlyPath != "" && file.Path != p.onlyPath {
			return nil
		}
		return visit(file)
	})
	if errors.Is(err, errPageFull) {
		return nil
	}
	return err
}

func writeLeftOut(out io.Writer, file File) error {
	if file.LeftOut == "" {
		return nil
	}
	_, err := io.WriteString(out, leftOutLine(file.Path, file.LeftOut))
	return err
}
