package console

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

// The page shows a longer answer as plain text. This is its limit in characters, at four bytes each.
const maxMarkdownBytes = 200_000

// A short text can take much memory: a table has a cell for each column of each line, and each use of a link repeats its address.
const (
	// nodeBytes is about what a mark or a cell takes once it is parsed.
	nodeBytes = 512
	// maxNodes is more than the longest answer has, unless it was made to be costly.
	maxNodes = 60_000
	// The HTML may have this many bytes for each node and for each byte of the text. It is in memory up to pageCopies times.
	pageBytesPerNode = 64
	pageBytesPerByte = 6
	pageCopies       = 4
)

var errTooCostly = errors.New("the text is too long, or has too much markup")

// A table cell is aligned by an attribute, since the page allows no inline style.
var markdown = goldmark.New(goldmark.WithExtensions(
	extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)),
	extension.Strikethrough,
	extension.Linkify,
))

// ServeMarkdown turns the request's Markdown into HTML. The request must have passed httpio.Meter and httpio.Splicing.
func ServeMarkdown(w http.ResponseWriter, r *http.Request) {
	source := httpio.TakeBody(r)
	nodes := countNodes(source)
	if len(source) > maxMarkdownBytes || nodes > maxNodes {
		httpio.WriteError(w, http.StatusRequestEntityTooLarge, errTooCostly.Error())
		return
	}
	page := &boundedText{room: pageBytesPerNode*nodes + pageBytesPerByte*len(source)}
	budget.ReleaseRequest(r.Context())
	if _, err := budget.Reserve(r.Context(), int64(nodeBytes*nodes+pageCopies*page.room)); err != nil {
		httpio.WriteFailure(w, err)
		return
	}
	if err := render(page, source); err != nil {
		httpio.WriteError(w, http.StatusRequestEntityTooLarge, err.Error())
		return
	}
	httpio.WriteJSON(w, http.StatusOK, httpio.SpliceText(r.Context(), page.text.String()))
}

// countNodes returns an upper estimate of the nodes that a text is parsed into.
func countNodes(source []byte) int {
	nodes := 0
	columns := 0
	for line := range bytes.Lines(source) {
		columns = max(columns, bytes.Count(line, []byte("|")))
		if util.IsBlank(line) { // this ends a table
			columns = 0
		}
		nodes += 1 + columns
		for _, c := range line {
			if util.IsPunct(c) {
				nodes++
			}
		}
	}
	return nodes
}

type boundedText struct {
	text strings.Builder
	room int
}

func (b *boundedText) Write(piece []byte) (int, error) {
	if b.text.Len()+len(piece) > b.room {
		return 0, errTooCostly
	}
	return b.text.Write(piece)
}

// render turns Markdown into HTML that is safe to show. Raw HTML, images, and links to anything but the web become plain text.
func render(page io.Writer, source []byte) error {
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
	return markdown.Renderer().Render(page, source, document)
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
