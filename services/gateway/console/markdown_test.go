package console

import (
	"slices"
	"strings"
	"testing"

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
		page := render([]byte(source))
		tokens := html.NewTokenizer(strings.NewReader(page))
		for tokens.Next() != html.ErrorToken {
			if !isHarmless(tokens.Token()) {
				t.Fatalf("%q gives %s", source, page)
			}
		}
	})
}
