// Package activity sums up receipts: allows and denials over time, and who has called
// what. It keeps no totals, so a commit pays nothing for it. Each answer reads a
// bounded part of the log instead, and says which.
package activity

import (
	"iter"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// alwaysRead is how many receipts are read however long that takes, so that a busy
// machine still gives an answer worth having.
const alwaysRead = 500

// Receipts are entries of the log, newest first.
type Receipts = iter.Seq2[*ledger.Entry, error]

// Within cuts receipts short once they have taken a time. The coverage follows those yielded.
func Within(limit time.Duration, receipts Receipts) (Receipts, *waybillv1.Coverage) {
	coverage := new(waybillv1.Coverage)
	return func(yield func(*ledger.Entry, error) bool) {
		deadline := time.Now().Add(limit)
		for entry, err := range receipts {
			if err == nil && coverage.GetReceipts() >= alwaysRead && time.Now().After(deadline) {
				coverage.CutoffTime = entry.GetCommitTime()
				return
			}
			if coverage.Receipts++; !yield(entry, err) {
				return
			}
		}
	}, coverage
}
