// Package termtext keeps text that others chose from acting on a terminal.
// Control, bidirectional and other invisible characters are shown as escapes.
package termtext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Line returns text as one line of visible characters.
func Line(text string) string {
	if !strings.ContainsFunc(text, hidden) && utf8.ValidString(text) {
		return text
	}
	var line strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if hidden(r) || (r == utf8.RuneError && size == 1) {
			quoted := strconv.QuoteToASCII(text[:size])
			line.WriteString(quoted[1 : len(quoted)-1])
		} else {
			line.WriteString(text[:size])
		}
		text = text[size:]
	}
	return line.String()
}

// Lines is Line for text whose line breaks are to be kept.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

// JSON returns the same JSON value with a \u escape for each invisible character
// that JSON lets a string hold as it is.
func JSON(data []byte) []byte {
	escaped := make([]byte, 0, len(data))
	for _, r := range string(data) {
		// Valid JSON has these low characters only between its tokens.
		if r < ' ' || !hidden(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

func hidden(r rune) bool {
	return !unicode.IsPrint(r) || (r > unicode.MaxASCII && unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r))
}
