package token

import (
	"bytes"
	"strings"
)

const (
	// mark begins every token that any gateway signs. It is the base64url of
	// `{"alg":"ES256","kid":"waybill-`.
	mark = "eyJhbGciOiJFUzI1NiIsImtpZCI6IndheWJpbGwt"
	// markCommon is how many of its first letters are common in prose, and so slow to search for.
	markCommon = len("ey")
	// signatureLength is that of an ES256 signature in base64url.
	signatureLength = 86
)

// Marked reports whether text holds what looks like one of Waybill's own tokens.
func Marked(text string) bool {
	return strings.Contains(text, mark)
}

// Scrub overwrites every Waybill token in data, whatever its kind or age. The
// length stays the same and nothing after a token is touched, so JSON and protobuf
// stay well formed.
func Scrub(data []byte) {
	for {
		start := bytes.Index(data, []byte(mark[markCommon:]))
		if start < 0 {
			return
		}
		if !bytes.HasSuffix(data[:start], []byte(mark[:markCommon])) {
			data = data[start+1:]
			continue
		}
		data = data[start-markCommon:]
		for dots, signature := 0, 0; len(data) > 0 && inToken(data[0]) && signature < signatureLength; data = data[1:] {
			switch {
			case bytes.HasPrefix(data, []byte(mark)):
				dots, signature = 0, 0 // A token that was cut short runs into this one.
			case dots == 2:
				signature++
			case data[0] == '.':
				dots++
			}
			data[0] = '*'
		}
	}
}

func inToken(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.'
}
