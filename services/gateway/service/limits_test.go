package service

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// readInPieces writes a text to a pager in pieces that may split its characters.
func readInPieces(t *rapid.T, wanted textRange, text string) (page string, next int) {
	read, err := wanted.read(&budget.Reservation{}, int64(len(text)), func(p *pager) error {
		for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 9).Draw(t, "piece")) {
			_, _ = p.Write(piece)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return read.Text, *cmp.Or(read.NextOffset, new(0))
}

func TestPagesAddUpToTheText(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		size := pageSize{bytes: rapid.IntRange(4, 20).Draw(t, "bytes"), chars: rapid.IntRange(1, 9).Draw(t, "chars")}
		var joined string
		var offset int
		for {
			page, next := readInPieces(t, textRange{offset: offset, size: size}, text)
			if !utf8.ValidString(page) || len(page) > size.bytes || utf8.RuneCountInString(page) > size.chars {
				t.Fatalf("a page is %q", page)
			}
			joined += page
			if next == 0 {
				break
			}
			offset = next
		}
		if joined != text {
			t.Fatalf("the pages give %q", joined)
		}
	})
}

func TestAWriteOutlastsItsCallsWaitByTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		waiting, stopWaiting := (&waiter{stopping: context.Background()}).limit(t.Context(), time.Minute)
		defer stopWaiting()
		writing, stopWriting := withWriteGrace(waiting)
		defer stopWriting()
		<-writing.Done()
		wantEqual(t, "the write's time", time.Since(start), time.Minute+writeGrace)
	})
}
