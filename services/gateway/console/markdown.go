package console

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

// The page shows a longer answer as plain text. This is its limit in characters, at four bytes each.
const maxMarkdownBytes = 200_000

// treeBytesPerByte is about what a text that is all markup takes once it is parsed.
const treeBytesPerByte = 200

// A table cell is aligned by an attribute, since the page allows no inline style.
var markdown = goldmark.New(goldmark.WithExtensions(
	extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)),
	extension.Strikethrough,
	extension.Linkify,
))

// ServeMarkdown turns the request's Markdown into HTML. The request must have passed httpio.Meter.
func ServeMarkdown(w http.ResponseWriter, r *http.Request) {
	source := httpio.TakeBody(r)
	if len(source) > maxMarkdownBytes {
		http.Error(w, "the text is too long", http.StatusRequestEntityTooLarge)
		return
	}
	budget.ReleaseRequest(r.Context())
	if _, err := budget.Reserve(r.Context(), int64(len(source))*treeBytesPerByte); err != nil {
		httpio.WriteFailure(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(render(source)) // a client that has left needs no answer
}

// render turns Markdown into HTML that is safe to show. Raw HTML, images, and links to anything but the web become plain text.
func render(source []byte) string {
	document := markdown.Parser().Parse(text.NewReader(source))
	// The tree must not change during the walk, so the nodes are collected first.
	unsafe := map[ast.Node]string{}
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if shown, ok := asText(node, source); ok && entering {
			unsafe[node] = shown
		}
		return ast.WalkContinue, nil
	})
	for node, shown := range unsafe {
		replaceWithText(node, shown)
	}
	var page strings.Builder
	_ = markdown.Renderer().Render(&page, source, document) // it writes to memory
	return page.String()
}

// replaceWithText puts a node's children in its place, followed by a text.
func replaceWithText(node ast.Node, shown string) {
	words := ast.NewString([]byte(shown))
	words.SetRaw(true) // a raw string is escaped for HTML, and its Markdown escapes are left as they are
	replacement := ast.Node(words)
	if node.Type() == ast.TypeBlock {
		replacement = ast.NewParagraph()
		replacement.AppendChild(replacement, words)
	}
	parent := node.Parent()
	for node.HasChildren() {
		parent.InsertBefore(parent, node, node.FirstChild())
	}
	parent.ReplaceChild(parent, node, replacement)
}

var webAddress = regexp.MustCompile(`^https?://`)

// asText reports whether a node must not be rendered, and returns the text to show for it.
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
