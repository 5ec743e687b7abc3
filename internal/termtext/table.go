package termtext

import (
	"bufio"
	"io"
	"strings"
	"text/tabwriter"
)

// A Table writes rows in aligned columns. It holds them until Flush, so a long
// listing should flush after each page.
type Table struct {
	columns *tabwriter.Writer
	out     *bufio.Writer
}

// NewTable starts a table with a row of headings.
func NewTable(out io.Writer, headings ...string) *Table {
	buffered := bufio.NewWriter(out)
	table := &Table{tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0), buffered}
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
	// The buffer keeps a failure for Flush to report.
	_, _ = io.WriteString(t.columns, strings.Join(shown, "\t")+"\n")
}

// Flush writes the rows added so far.
func (t *Table) Flush() error {
	if err := t.columns.Flush(); err != nil {
		return err
	}
	return t.out.Flush()
}
