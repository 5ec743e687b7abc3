package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// A table is named by its heading row.
type table string

const (
	callsTable  table = "Scenario | Store | Calls | As expected | 503 | Other | Upstream saw | With one receipt | Ran twice | 503 but ran | Old version | Slowest call"
	limitsTable table = "Input | Store | Answer | Median | Slowest"
	soakTable   table = "Process | Store | Resident MiB, by quarter | Goroutines | Open files"
	notes       table = "Scenario | Store | Observed"
	failures    table = "Scenario | Store | FAILED"
)

// A report collects the rows of trials that run side by side.
type report struct {
	mu   sync.Mutex
	rows map[table][]string
}

func (r *report) add(to table, cells ...any) {
	row := "|"
	for _, cell := range cells {
		if took, ok := cell.(time.Duration); ok {
			cell = short(took)
		}
		row += fmt.Sprintf(" %v |", cell)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.rows == nil {
		r.rows = map[table][]string{}
	}
	r.rows[to] = append(r.rows[to], row)
}

func (r *report) markdown() string {
	var text strings.Builder
	for _, heading := range []table{callsTable, notes, limitsTable, soakTable, failures} {
		if rows := slices.Sorted(slices.Values(r.rows[heading])); len(rows) > 0 {
			rule := strings.Repeat("| --- ", strings.Count(string(heading), "|")+1)
			fmt.Fprintf(&text, "| %s |\n%s|\n%s\n\n", heading, rule, strings.Join(rows, "\n"))
		}
	}
	return text.String()
}

func short(took time.Duration) string {
	if took < time.Second {
		return fmt.Sprintf("%.1f ms", took.Seconds()*1000)
	}
	return fmt.Sprintf("%.1f s", took.Seconds())
}
