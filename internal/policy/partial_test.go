package policy

import (
	"math/rand/v2"
	"testing"

	"github.com/waybill-gateway/waybill/internal/pattern"
)

func TestWhatABeginningDecidesHoldsForEveryEnding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(alphabet string) string {
		letters := make([]byte, random.IntN(5))
		for i := range letters {
			letters[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(letters)
	}
	seen := map[truth]bool{}
	for range 20_000 {
		p, beginning, ending := text("ab*"), text("ab"), text("ab")
		told := (&clause{patterns: []string{p}}).testBeginning(beginning)
		if seen[told] = true; told != unknown && (told == yes) != pattern.Match(p, beginning+ending) {
			t.Fatalf("%q was told from %q, and the ending %q says otherwise", p, beginning, ending)
		}
	}
	if len(seen) != 3 {
		t.Errorf("only %v were seen", seen)
	}
}
