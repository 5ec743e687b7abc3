package pattern_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/pattern"
)

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(alphabet string) string {
		text := make([]byte, random.IntN(7))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	}
	for range 20000 {
		glob, text := draw("aab**/.?"), draw("aaab/.?*\n")
		want := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") + `$`).MatchString(text)
		if got := pattern.Match(glob, text); got != want {
			t.Fatalf("Match(%q, %q) = %v, want %v", glob, text, got, want)
		}
	}
}
