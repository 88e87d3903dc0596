package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/agentshim/agentshim/internal/testenv"
)

// table collects rows of results, and prints them in aligned columns. The zero value is a table without a heading.
type table struct{ rows []string }

func newTable(headings ...string) *table {
	return &table{rows: []string{strings.Join(headings, "\t")}}
}

// addRow formats each cell as fmt.Sprint does.
func (tb *table) addRow(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
	}
	tb.rows = append(tb.rows, strings.Join(texts, "\t"))
}

func (tb *table) print(t testenv.T) {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(out, "\n%s\n", strings.Join(tb.rows, "\n"))
	testenv.Must(t, out.Flush())
}

// rounded formats a number with that many decimals.
func rounded(value float64, decimals int) string { return fmt.Sprintf("%.*f", decimals, value) }
