package doctor

import (
	"net/http"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// harmlessSkew is how far apart two clocks may be without remark.
const harmlessSkew = 5 * time.Second

// checkClock compares this machine's clock with the Date of a reply that has just
// come, and reports whether they are known to agree. A replica dates each receipt,
// and both the controller and a guard refuse one that has expired by their own clock.
func (f *Finding) checkClock(date string, asked time.Time) bool {
	theirs, err := http.ParseTime(date)
	if err != nil || f.clockChecked {
		return false
	}
	f.clockChecked = true
	// Date is rounded down to a second, and was written at some time since asked.
	ahead, behind := time.Until(theirs), asked.Sub(theirs)-time.Second
	switch {
	case ahead >= receipt.Lifetime && (f.Kind == "controller" || f.Audience != ""):
		f.note(Failed, "its clock is %s ahead of this machine's, so receipts expire before they reach it", ahead.Round(time.Second))
	case ahead > harmlessSkew:
		f.note(Warning, "its clock is %s ahead of this machine's", ahead.Round(time.Second))
	case behind > harmlessSkew:
		f.note(Warning, "its clock is %s behind this machine's", behind.Round(time.Second))
	default:
		return true
	}
	return false
}
