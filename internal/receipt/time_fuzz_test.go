package receipt_test

import (
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

func FuzzAnAgeIsNeverInTheFutureAndATimeReadsBack(f *testing.F) {
	for _, seed := range []string{"7d", "65535d", "-1d", "1h30m", "-90m", "2562047h", "2026-03-01", "2026-03-01T09:30:00.5+05:30"} {
		f.Add(seed)
	}
	now := time.Unix(1_800_000_000, 0)
	f.Fuzz(func(t *testing.T, text string) {
		at, err := receipt.ParseTime(text, now)
		if err != nil {
			return
		}
		later, _ := receipt.ParseTime(text, now.Add(time.Hour))
		if isDate := strings.Count(text, "-") >= 2; isDate && !later.Equal(at) || !isDate && (at.After(now) || later.Sub(at) != time.Hour) {
			t.Fatalf("%q is %v, and an hour later %v", text, at, later)
		}
		if again, err := receipt.ParseTime(at.Format(time.RFC3339Nano), now); err == nil && !again.Equal(at) {
			t.Fatalf("%q is %v, which reads back as %v", text, at, again)
		}
	})
}
