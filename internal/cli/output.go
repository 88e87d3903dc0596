package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/charmbracelet/lipgloss"
	"golang.org/x/term"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	maxMessageChars = 5000
	maxCellChars    = 256
	defaultWidth    = 80
	columnGap       = 3
	minColumnWidth  = 30
)

// output is stdout or stderr. Its colours follow the terminal and NO_COLOR.
type output struct {
	// raw passes everything on, escape sequences included.
	raw        *errorRecorder
	isTerminal bool
	// width is the number of columns, or 0 if that is not known.
	width int

	bold, dim, good, bad lipgloss.Style
}

// newOutput takes the width from the terminal, or from columns if out is not a terminal.
func newOutput(out io.Writer, columns int) *output {
	style := lipgloss.NewRenderer(out).NewStyle()
	o := &output{
		raw:   &errorRecorder{out: out},
		width: columns,
		bold:  style.Bold(true),
		dim:   style.Faint(true),
		good:  style.Foreground(lipgloss.Color("2")),
		bad:   style.Foreground(lipgloss.Color("1")),
	}
	if file, ok := out.(*os.File); ok && isTerminal(file) {
		width, _, _ := term.GetSize(int(file.Fd())) // On an error, the width is 0.
		o.isTerminal = true
		o.width = cmp.Or(width, defaultWidth)
	}
	return o
}

// isTerminal reports whether a reader or a writer is a terminal.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Write writes text that may come from an agent or a caller. A terminal does not get the control characters in it,
// because it would obey them.
func (o *output) Write(text []byte) (int, error) {
	if !o.isTerminal {
		return o.raw.Write(text)
	}
	_, err := io.WriteString(o.raw, stripControls(string(text)))
	return len(text), err
}

// stripControls removes all control characters except newlines and tabs.
func stripControls(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// firstError returns the error of the first write that failed, so that lost output does not pass for success.
func (o *output) firstError() error {
	if err := o.raw.first.Load(); err != nil {
		return *err
	}
	return nil
}

// notef prints one faint line.
func (o *output) notef(format string, args ...any) { o.printLine(o.dim, fmt.Sprintf(format, args...)) }

// warnf prints one red line.
func (o *output) warnf(format string, args ...any) { o.printLine(o.bad, fmt.Sprintf(format, args...)) }

// printHint prints a result's hint as a note, if it has one.
func (o *output) printHint(hint string) {
	if hint != "" {
		o.notef("%s", hint)
	}
}

func (o *output) printLine(style lipgloss.Style, text string) {
	fmt.Fprintln(o.raw, style.Render(job.OneLine(text, maxMessageChars)))
}

// printLabelled prints a styled label, and text after it.
func (o *output) printLabelled(style lipgloss.Style, label, text string) {
	fmt.Fprintln(o.raw, style.Render(label), stripControls(text))
}

// printJSON prints a value on one line.
func (o *output) printJSON(value any) error {
	encoder := json.NewEncoder(o.raw)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printTable prints rows in aligned columns. The first row is the heading.
func (o *output) printTable(rows [][]string) error {
	table := tabwriter.NewWriter(o, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = job.OneLine(cell, maxCellChars)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// column is a text under a title.
type column struct {
	title string
	text  string
}

// printColumns prints columns side by side, or one below the other if they do not fit.
func (o *output) printColumns(columns []column) {
	blocks := make([]string, len(columns))
	for i, c := range columns {
		blocks[i] = o.bold.Render("## "+c.title) + "\n\n" + stripControls(c.text) + "\n"
	}
	width := (o.width+columnGap)/len(columns) - columnGap
	if width < minColumnWidth {
		fmt.Fprint(o.raw, strings.Join(blocks, "\n"))
		return
	}
	for i, block := range blocks {
		style := lipgloss.NewStyle().Width(width)
		if i < len(blocks)-1 {
			style = style.MarginRight(columnGap)
		}
		blocks[i] = style.Render(block)
	}
	fmt.Fprintln(o.raw, lipgloss.JoinHorizontal(lipgloss.Top, blocks...))
}

// errorRecorder is a writer that remembers its first error.
type errorRecorder struct {
	out   io.Writer
	first atomic.Pointer[error]
}

func (w *errorRecorder) Write(text []byte) (int, error) {
	written, err := w.out.Write(text)
	if err != nil {
		w.first.CompareAndSwap(nil, &err)
	}
	return written, err
}

// localTime shortens an RFC 3339 timestamp for a table. Any other text is returned as it is.
func localTime(timestamp string) string {
	if at, err := time.Parse(time.RFC3339, timestamp); err == nil {
		return at.Local().Format(time.DateTime)
	}
	return timestamp
}
