package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/charmbracelet/lipgloss"
	"golang.org/x/term"

	"github.com/agentshim/agentshim/pkg/job"
)

// Output is stdout or stderr. Colours follow the terminal and NO_COLOR.
type Output struct {
	io.Writer
	// checked is the Writer.
	checked *checkedWriter
	// width is 0 unless it is a terminal.
	width                int
	bold, dim, good, bad lipgloss.Style
}

// checkedWriter remembers its first error, so that output which was lost does not pass for success.
type checkedWriter struct {
	out     io.Writer
	failure atomic.Pointer[error]
}

func (w *checkedWriter) Write(text []byte) (int, error) {
	written, err := w.out.Write(text)
	if err != nil {
		w.failure.CompareAndSwap(nil, &err)
	}
	return written, err
}

// NewOutput looks at what out is connected to.
func NewOutput(out io.Writer) *Output {
	style := lipgloss.NewRenderer(out).NewStyle()
	checked := &checkedWriter{out: out}
	o := &Output{
		Writer: checked, checked: checked, bold: style.Bold(true), dim: style.Faint(true),
		good: style.Foreground(lipgloss.Color("2")), bad: style.Foreground(lipgloss.Color("1")),
	}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		width, _, _ := term.GetSize(int(file.Fd()))
		o.width = cmp.Or(width, 80)
	}
	return o
}

// Write is for text from agents and callers: a terminal gets it without the control characters
// that it would obey.
func (o *Output) Write(text []byte) (int, error) {
	if o.width == 0 {
		return o.Writer.Write(text)
	}
	_, err := io.WriteString(o.Writer, harmless(string(text)))
	return len(text), err
}

func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

func (o *Output) line(style lipgloss.Style, format string, args ...any) {
	fmt.Fprintln(o.Writer, style.Render(job.OneLine(fmt.Sprintf(format, args...), 5000)))
}

// Mark prints a word in the colour of a success or a failure, and text after it.
func (o *Output) Mark(good bool, word, text string) {
	style := o.bad
	if good {
		style = o.good
	}
	fmt.Fprintln(o.Writer, style.Render(word), harmless(text))
}

func (o *Output) json(value any) error {
	encoder := json.NewEncoder(o.Writer)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// table takes the heading as its first row.
func (o *Output) table(rows [][]string) error {
	table := tabwriter.NewWriter(o, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = job.OneLine(row[i], 256)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// columns sets texts side by side under their titles, or one below the other where they do not fit.
func (o *Output) columns(titles, texts []string) {
	const gap, narrowest = 3, 30
	given, _ := strconv.Atoi(os.Getenv("COLUMNS"))
	width := (cmp.Or(o.width, given)+gap)/len(texts) - gap
	blocks := make([]string, len(texts))
	for i, text := range texts {
		blocks[i] = o.bold.Render("## "+titles[i]) + "\n\n" + harmless(text) + "\n"
	}
	if width < narrowest {
		fmt.Fprint(o.Writer, strings.Join(blocks, "\n"))
		return
	}
	for i := range blocks {
		blocks[i] = lipgloss.NewStyle().Width(width).MarginRight(min(len(blocks)-1-i, 1) * gap).Render(blocks[i])
	}
	fmt.Fprintln(o.Writer, lipgloss.JoinHorizontal(lipgloss.Top, blocks...))
}

// localTime shortens a timestamp for a table.
func localTime(timestamp string) string {
	if at, err := time.Parse(time.RFC3339, timestamp); err == nil {
		return at.Local().Format(time.DateTime)
	}
	return timestamp
}
