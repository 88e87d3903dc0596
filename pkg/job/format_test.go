package job_test

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestCuttingKeepsTheLongestWholeStart(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		limit := rapid.IntRange(0, 20).Draw(t, "limit")
		characters := []rune(text)
		wantChars := string(characters[:min(limit, len(characters))])
		if got := job.CutChars(text, limit); got != wantChars {
			t.Fatalf("CutChars gave %q, want %q", got, wantChars)
		}
		var want string
		for _, character := range characters {
			if len(want)+utf8.RuneLen(character) > limit {
				break
			}
			want += string(character)
		}
		if got := job.CutBytes(text, limit); got != want {
			t.Fatalf("CutBytes gave %q, want %q", got, want)
		}
	})
}

func TestCutBytesKeepsMostOfInvalidText(t *testing.T) {
	wantEqual(t, len(job.CutBytes(strings.Repeat("\x80", 100), 50)), 47)
}

func TestOneLineHasNoBreakOrControlCharacter(t *testing.T) {
	wantEqual(t, job.OneLine("\n  one\r\n\ttwo\x1b[0m three", 13), "one two [0m t")
}

func TestTimestampIsInUTCWithMilliseconds(t *testing.T) {
	wantEqual(t, job.Timestamp(time.Date(2026, 1, 2, 3, 4, 5, 0, time.FixedZone("", 3600))), "2026-01-02T02:04:05.000Z")
	wantEqual(t, job.Timestamp(time.Time{}), "")
}
