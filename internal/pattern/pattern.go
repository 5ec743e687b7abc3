// Package pattern matches the patterns in resources. A pattern matches a whole
// string; `*` stands for any run of characters, and nothing else is special.
package pattern

import (
	"slices"
	"strings"
)

// Match reports whether text matches pattern. It never backtracks.
func Match(pattern, text string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return prefix == text
	}
	text, ok := strings.CutPrefix(text, prefix)
	for ok {
		var literal string
		if literal, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(text, literal)
		}
		_, text, ok = strings.Cut(text, literal)
	}
	return false
}

// MatchAny reports whether text matches one of patterns.
func MatchAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, text) })
}
