package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/agentshim/agentshim/internal/testenv"
)

// report prints one table. Its rows have tabs between their cells.
func report(t testenv.T, rows ...string) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\n%s\n", strings.Join(rows, "\n"))
	testenv.Must(t, table.Flush())
}
