package gateway

import (
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
)

func TestPagesAddUpToTheText(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		maxChars := rapid.Float64Range(1, 9).Draw(t, "max_chars")
		g := &connection{settings: &config.Settings{Limits: config.Limits{MaxReplyBytes: config.Count(rapid.IntRange(4, 20).Draw(t, "bytes"))}}}
		joined := ""
		for offset, first := 0, true; first || offset > 0; first = false {
			var page string
			page, offset = g.page(text, offset, &maxChars)
			if !utf8.ValidString(page) || len(page) > int(g.settings.MaxReplyBytes) || utf8.RuneCountInString(page) > int(maxChars) {
				t.Fatalf("a page is %q", page)
			}
			joined += page
		}
		if joined != text {
			t.Fatalf("the pages give %q", joined)
		}
	})
}
