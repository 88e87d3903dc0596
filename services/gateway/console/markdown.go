package console

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// The page shows a longer answer as plain text. This is its limit in characters, at four bytes each.
const maxMarkdownBytes = 200_000

// Alignment as an attribute, since the page allows no inline style.
var markdown = goldmark.New(goldmark.WithExtensions(
	extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)), extension.Strikethrough, extension.Linkify))

// ServeMarkdown turns the request's Markdown into HTML.
func ServeMarkdown(w http.ResponseWriter, r *http.Request) {
	source, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxMarkdownBytes))
	if err != nil {
		http.Error(w, "the text is too long", http.StatusRequestEntityTooLarge)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(render(source)) // a client that has left needs no answer
}

// render leaves HTML, images and links to anything but the web as text.
func render(source []byte) string {
	document := markdown.Parser().Parse(text.NewReader(source))
	literal := map[ast.Node]string{}
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if shown, ok := asText(node, source); ok && entering {
			literal[node] = shown
		}
		return ast.WalkContinue, nil
	})
	for node, shown := range literal {
		words := ast.NewString([]byte(shown))
		words.SetRaw(true) // which is written with HTML's escapes, and with none of Markdown's undone
		parent := node.Parent()
		replacement := ast.Node(words)
		if node.Type() == ast.TypeBlock {
			replacement = ast.NewParagraph()
			replacement.AppendChild(replacement, words)
		}
		for child := node.FirstChild(); child != nil; child = node.FirstChild() {
			parent.InsertBefore(parent, node, child)
		}
		parent.ReplaceChild(parent, node, replacement)
	}
	var page strings.Builder
	_ = markdown.Renderer().Render(&page, source, document) // it writes to memory
	return page.String()
}

var webAddress = regexp.MustCompile(`^https?://`)

// asText returns what is to follow a node's children in its place, if it must not be rendered.
func asText(node ast.Node, source []byte) (string, bool) {
	switch n := node.(type) {
	case *ast.RawHTML:
		return string(n.Segments.Value(source)), true
	case *ast.HTMLBlock:
		shown := string(n.Lines().Value(source))
		if n.HasClosure() {
			shown += string(n.ClosureLine.Value(source))
		}
		return shown, true
	case *ast.Image:
		return " (image: " + string(n.Destination) + ")", true
	case *ast.Link:
		return " (" + string(n.Destination) + ")", !webAddress.Match(n.Destination)
	case *ast.AutoLink:
		return string(n.Label(source)), !webAddress.Match(n.URL(source))
	}
	return "", false
}
