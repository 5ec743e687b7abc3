package termtext

import (
	"io"
	"strings"
	"text/tabwriter"
)

// A Table writes rows in aligned columns. It holds them until Flush, so a long
// listing should flush after each page.
type Table struct {
	columns *tabwriter.Writer
}

// NewTable starts a table with a row of headings.
func NewTable(out io.Writer, headings ...string) *Table {
	table := &Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	table.Row(headings...)
	return table
}

// Row adds a row. Each cell goes through Line, and an empty one is shown as "-".
func (t *Table) Row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		if shown[i] = Line(cell); cell == "" {
			shown[i] = "-"
		}
	}
	// Nothing reaches the output before Flush, which reports a failure.
	_, _ = io.WriteString(t.columns, strings.Join(shown, "\t")+"\n")
}

// Flush writes the rows added so far.
func (t *Table) Flush() error {
	return t.columns.Flush()
}
