package termtext_test

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/waybill-gateway/waybill/internal/termtext"
)

func FuzzWhatIsShownCannotActOnATerminalAndLosesNothing(f *testing.F) {
	f.Add("plain, and héllo 世界")
	f.Add("\x1b]0;title\a\r\n\u009b2J\xff\u202e\u3164")
	f.Add("{\"a\u2028\":\t[\"\x7f\U000e0041\", \"\\u001b\"]}")

	acts := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }
	f.Fuzz(func(t *testing.T, text string) {
		line := termtext.Line(text)
		if !utf8.ValidString(line) || strings.ContainsFunc(line, acts) || termtext.Line(line) != line {
			t.Fatalf("%q is shown as %q", text, line)
		}
		if read, err := strconv.Unquote(`"` + line + `"`); !strings.ContainsAny(text, `\"`) && (err != nil || read != text) {
			t.Fatalf("%q reads back as %q: %v", line, read, err)
		}

		var want, got any
		if json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		shown := termtext.JSON([]byte(text))
		if err := json.Unmarshal(shown, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q became another value, %q: %v", text, shown, err)
		}
		if strings.ContainsFunc(string(shown), func(r rune) bool { return acts(r) && !strings.ContainsRune("\t\r\n", r) }) {
			t.Fatalf("%q is shown as %q", text, shown)
		}
	})
}
