package token_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/chain"
)

func FuzzATokenIsScrubbedWholeWhateverSurroundsIt(f *testing.F) {
	signed, err := newIssuer(f, newKey()).SignSession(chain.Begin("id", principal("dana", nil), now, time.Hour), "https://agent", now)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`{"echo":"Bearer `, `"}`)
	f.Add("eyey", ".more")
	f.Add(signed.Token[:60]+"...", signed.Token[:45])
	f.Add(signed.Token[:len(signed.Token)-1], signed.Token[1:])

	f.Fuzz(func(t *testing.T, before, after string) {
		data := []byte(before + signed.Token + after)
		token.Scrub(data)
		head, rest := data[:len(before)], data[len(before):]
		middle, tail := rest[:len(signed.Token)], rest[len(signed.Token):]
		if len(bytes.Trim(middle, "*")) > 0 || token.Marked(string(data)) {
			t.Fatalf("a token is left in %q", data)
		}
		if !token.Marked(before) && string(head) != before || !token.Marked(after) && string(tail) != after {
			t.Fatalf("more than the token is gone from %q", data)
		}
	})
}
