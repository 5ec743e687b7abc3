package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	barWidth   = 30
	redrawTime = 100 * time.Millisecond
)

// A progress is one line that is drawn over and over. It draws only on a terminal.
type progress struct {
	terminal io.Writer
	drawn    time.Time
	width    int
}

func newProgress(out io.Writer) *progress {
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return &progress{terminal: file}
	}
	return new(progress)
}

func (p *progress) bar(done, total int64) {
	filled := int(done * barWidth / total)
	p.draw(fmt.Sprintf("[%s%s] %3d%%  %d of %d entries", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), done*100/total, done, total))
}

func (p *progress) draw(line string) {
	if p.terminal != nil && time.Since(p.drawn) >= redrawTime {
		p.drawn, p.width = time.Now(), max(p.width, len(line))
		fmt.Fprintf(p.terminal, "\r%-*s", p.width, line)
	}
}

func (p *progress) erase() {
	if p.width > 0 {
		fmt.Fprintf(p.terminal, "\r%*s\r", p.width, "")
	}
}
