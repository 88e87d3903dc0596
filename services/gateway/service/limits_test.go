package service

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestPagesAddUpToTheText(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		size := pageSize{bytes: rapid.IntRange(4, 20).Draw(t, "bytes"), chars: rapid.IntRange(1, 9).Draw(t, "chars")}
		var joined string
		var offset int
		for {
			page, next := size.cut(text, offset)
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
