package console

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"

	"golang.org/x/net/html"
)

var (
	harmlessElements   = strings.Fields("p a em strong del code pre blockquote ul ol li h1 h2 h3 h4 h5 h6 hr br table thead tbody tr th td")
	harmlessAttributes = strings.Fields("title class align start")
)

func isHarmless(token html.Token) bool {
	if token.Type != html.TextToken && !slices.Contains(harmlessElements, token.Data) {
		return false
	}
	for _, attribute := range token.Attr {
		isWebLink := attribute.Key == "href" && webAddress.MatchString(attribute.Val)
		if !isWebLink && !slices.Contains(harmlessAttributes, attribute.Key) {
			return false
		}
	}
	return true
}

func FuzzMarkdownMakesOnlyHarmlessElements(f *testing.F) {
	f.Add("<script>alert(1)</script>\n\n<img src=x onerror=alert(1)> *a*")
	f.Add("[a](javascript:alert(1)) <javascript:alert(1)> [b](JaVaScRiPt:x) [c](&#106;avascript:x)")
	f.Add(`![a](https://example.com/a.png) [![b](c)](https://example.com) [d](https://example.com "t" onclick=x)`)
	f.Add("| a |\n|:-:|\n| <b> |\n```\"><x\ncode\n```")
	f.Fuzz(func(t *testing.T, source string) {
		var out strings.Builder
		testenv.Must(t, render(&out, []byte(source)))
		page := out.String()
		tokens := html.NewTokenizer(strings.NewReader(page))
		for tokens.Next() != html.ErrorToken {
			if !isHarmless(tokens.Token()) {
				t.Fatalf("%q gives %s", source, page)
			}
		}
	})
}

func serveMarkdown(t *testing.T, source string) *httptest.ResponseRecorder {
	settings := &config.Settings{Limits: config.Limits{MaxBodyBytes: 1 << 20}}
	ctx := httpio.WithConnection(t.Context(), service.Connection{Caller: &service.Caller{}})
	response := httptest.NewRecorder()
	front := httpio.Meter(budget.New(700<<20), settings, httpio.Splicing(http.HandlerFunc(ServeMarkdown)))
	front.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(source)))
	return response
}

func TestAShortTextThatWouldTakeMuchMemoryIsRefused(t *testing.T) {
	table := func(columns, rows int) string {
		return strings.Repeat("|a", columns) + "\n" + strings.Repeat("|-", columns) + "\n" + strings.Repeat("a\n", rows)
	}
	for source, want := range map[string]int{
		table(10, 1000):   http.StatusOK,
		table(1000, 1000): http.StatusRequestEntityTooLarge,
		"[a]: http://" + strings.Repeat("x", 10_000) + "\n\n" + strings.Repeat("[a] ", 500): http.StatusRequestEntityTooLarge,
	} {
		if got := serveMarkdown(t, source).Code; got != want {
			t.Errorf("%.20q… gives %d, want %d", source, got, want)
		}
	}
}
