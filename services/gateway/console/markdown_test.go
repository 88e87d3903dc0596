package console

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

func FuzzMarkdownMakesOnlyHarmlessElements(f *testing.F) {
	for _, seed := range []string{
		"<script>alert(1)</script>\n\n<img src=x onerror=alert(1)> *a*", "[a](javascript:alert(1)) <javascript:alert(1)> [b](JaVaScRiPt:x) [c](&#106;avascript:x)",
		"![a](https://example.com/a.png) [![b](c)](https://example.com) [d](https://example.com \"t\" onclick=x)", "| a |\n|:-:|\n| <b> |\n```\"><x\ncode\n```",
	} {
		f.Add(seed)
	}
	harmless := strings.Fields("p a em strong del code pre blockquote ul ol li h1 h2 h3 h4 h5 h6 hr br table thead tbody tr th td")
	f.Fuzz(func(t *testing.T, source string) {
		page := render([]byte(source))
		for tokens := html.NewTokenizer(strings.NewReader(page)); tokens.Next() != html.ErrorToken; {
			token := tokens.Token()
			if token.Type != html.TextToken && !slices.Contains(harmless, token.Data) || slices.ContainsFunc(token.Attr, func(a html.Attribute) bool {
				return !slices.Contains([]string{"title", "class", "align", "start"}, a.Key) && (a.Key != "href" || !webAddress.MatchString(a.Val))
			}) {
				t.Fatalf("%q gives %s", source, page)
			}
		}
	})
}
