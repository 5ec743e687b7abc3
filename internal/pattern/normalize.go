package pattern

import (
	"encoding/hex"
	"regexp"
	"strings"
	"unicode"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// maxDecodings is how many layers of percent-encoding a resource may have.
const maxDecodings = 3

var (
	escape     = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	dotSegment = regexp.MustCompile(`(?:^|[/\\:])\.\.?(?:$|[/\\?#;])`)
	// schemeAndHost is the part of a URI in which case means nothing.
	schemeAndHost = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://[^/?#]*`)
)

// Normalize decodes a resource, and refuses one that could name something outside
// the pattern that it matches.
func Normalize(resource string) (string, error) {
	for decodings := 0; strings.Contains(resource, "%") && escape.MatchString(resource); decodings++ {
		if decodings == maxDecodings {
			return "", receipt.Refuse(receipt.MalformedRequest, "the resource is percent-encoded more than %d times over", maxDecodings)
		}
		resource = escape.ReplaceAllStringFunc(resource, func(escaped string) string {
			decoded, _ := hex.DecodeString(escaped[1:])
			return string(decoded)
		})
	}
	// URL parsers drop tabs, line ends and surrounding spaces.
	if strings.ContainsFunc(resource, unicode.IsControl) {
		return "", receipt.Refuse(receipt.MalformedRequest, "the resource holds a control character")
	}
	resource = strings.TrimSpace(resource)
	if strings.Contains(resource, ".") && dotSegment.MatchString(resource) {
		return "", receipt.Refuse(receipt.MalformedRequest, "the resource holds a dot segment")
	}
	if strings.Contains(resource, "://") {
		resource = schemeAndHost.ReplaceAllStringFunc(strings.ReplaceAll(resource, `\`, "/"), strings.ToLower)
	}
	return resource, nil
}
