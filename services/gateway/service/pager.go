package service

import (
	"context"
	"io"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// pager keeps one page of a text that is written to it in pieces, which may split characters. It implements diff.Page.
type pager struct {
	wanted textRange
	// skip is how many characters are still to be dropped.
	skip int
	// room is a little more than the page can hold, which shows whether anything follows it.
	room int
	kept []byte
}

// read returns the page of the text that write gives, which has about that many bytes. It leaves what the reply takes in memory.
func (r textRange) read(memory *budget.Reservation, size int64, write func(*pager) error) (api.TextPage, error) {
	room := max(r.size.bytes, utf8.UTFMax)
	if r.size.chars < room/utf8.UTFMax {
		room = r.size.chars * utf8.UTFMax
	}
	p := &pager{wanted: r, skip: r.offset, room: room + utf8.UTFMax}
	expected := min(size, int64(p.room))
	if err := memory.Grow(replyCopies * expected); err != nil {
		return api.TextPage{}, err
	}
	p.kept = make([]byte, 0, expected)
	err := write(p)
	memory.Shrink(replyCopies * expected)
	if err != nil {
		return api.TextPage{}, err
	}
	page := p.page()
	return page, memory.Grow(replyBytes(page.Text))
}

// readText is read for a prompt, an answer or events. It reads a long one to its end, which verifies it.
func (r textRange) readText(ctx context.Context, memory *budget.Reservation, blobs blob.Store, texts ...job.Text) (api.TextPage, error) {
	size := sizeOf(texts)
	if err := memory.Grow(readerBytes(size)); err != nil {
		return api.TextPage{}, err
	}
	defer memory.Shrink(readerBytes(size))
	return r.read(memory, size, func(p *pager) error { return writeTexts(ctx, blobs, p, texts) })
}

func sizeOf(texts []job.Text) int64 {
	var size int64
	for _, text := range texts {
		size += text.Size()
	}
	return size
}

func writeTexts(ctx context.Context, blobs blob.Store, out io.Writer, texts []job.Text) error {
	for _, text := range texts {
		if _, err := io.Copy(out, text.Open(ctx, blobs)); err != nil {
			return err
		}
	}
	return nil
}

func (p *pager) Write(piece []byte) (int, error) {
	rest := piece
	for len(p.kept) == 0 && len(rest) > 0 {
		if utf8.RuneStart(rest[0]) {
			if p.skip == 0 {
				break
			}
			p.skip--
		}
		rest = rest[1:]
	}
	p.kept = append(p.kept, rest[:min(len(rest), p.room-len(p.kept))]...)
	return len(piece), nil
}

func (p *pager) Skip(chars int) bool {
	if chars > p.skip {
		return false
	}
	p.skip -= chars
	return true
}

func (p *pager) IsFull() bool { return len(p.kept) == p.room }

func (p *pager) page() api.TextPage {
	text, chars := p.wanted.size.cut(string(p.kept))
	page := api.TextPage{Text: text}
	if chars > 0 {
		page.NextOffset = new(p.wanted.offset + chars)
	}
	return page
}
