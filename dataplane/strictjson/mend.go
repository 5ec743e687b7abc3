package strictjson

import "regexp"

// escapes matches a surrogate pair, half of one, or the start of any other escape.
var escapes = regexp.MustCompile(`\\(?i:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|ud[89a-f][0-9a-f]{2}|.)`)

// MendSurrogates overwrites each half of a surrogate pair with U+FFFD, and returns
// data. JavaScript writes one when it cuts text through an emoji, which is no reason
// to lose a reply. It is slow, so it is for a text that Parse has refused.
func MendSurrogates(data []byte) []byte {
	replacement := []byte(`\ufffd`)
	copy(data, escapes.ReplaceAllFunc(data, func(escape []byte) []byte {
		if len(escape) == len(replacement) {
			return replacement
		}
		return escape
	}))
	return data
}
