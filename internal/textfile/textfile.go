// Package textfile reads text as editors and shells save it: in UTF-8, or in the
// encoding that a byte-order mark names.
package textfile

import (
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data in UTF-8 with no byte-order mark. Data that has none is left as it is.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// Read is Decode for a file.
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Decode(data)
}
