package pattern_test

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/pattern"
)

func FuzzMatchAgreesWithRegexpAndANormalURIStaysPut(f *testing.F) {
	f.Add("file:///docs/*.md", "FILE:///docs/a%2520b.md")
	f.Add("*a*a", "https://Host/a\\b/%2e./c?d#e")
	f.Fuzz(func(t *testing.T, glob, text string) {
		// A regexp reads runes, and takes every invalid byte for the same one.
		reference, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") + "$")
		if err == nil && !strings.ContainsRune(glob, '\ufffd') && pattern.Match(glob, text) != reference.MatchString(text) {
			t.Fatalf("%q and %s differ on %q", glob, reference, text)
		}
		normal, err := pattern.Normalize(text)
		if err != nil {
			return
		}
		if again, err := pattern.Normalize(normal); err != nil || again != normal {
			t.Fatalf("%q became %q, and then %q: %v", text, normal, again, err)
		}
		if parsed, err := url.Parse(text); err == nil && slices.Contains(strings.Split(parsed.Path, "/"), "..") {
			t.Fatalf("%q passed with a dot segment", text)
		}
	})
}
