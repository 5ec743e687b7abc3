package termtext_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/termtext"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"Zoë 東京 incident/4711": "Zoë 東京 incident/4711",
		"\x1b[2J\r\n\t\x7f":    `\x1b[2J\r\n\t\x7f`,
		"\u009b\x9b":           `\u009b\x9b`,
		"a\u202eb\u2066\u200b": `a\u202eb\u2066\u200b`,
		"\u3164\U000e0041":     `\u3164\U000e0041`,
	} {
		if got := termtext.Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestJSONKeepsTheValue(t *testing.T) {
	const text = "é\x1b\x7f\u009b\u202e\U000e0041"
	data, _ := json.Marshal(text)
	escaped := termtext.JSON(data)
	var got string
	if err := json.Unmarshal(escaped, &got); err != nil || got != text || termtext.Line(string(escaped)) != string(escaped) {
		t.Errorf("%q reads as %q, %v", escaped, got, err)
	}
}

func TestACellCannotForgeARow(t *testing.T) {
	var out strings.Builder
	table := termtext.NewTable(&out, "NAME", "OUTCOME")
	table.Row("a\tallow\nb", "")
	if err := table.Flush(); err != nil || out.String() != "NAME         OUTCOME\na\\tallow\\nb  -\n" {
		t.Errorf("%q, %v", out.String(), err)
	}
}
