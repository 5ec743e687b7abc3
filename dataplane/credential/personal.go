package credential

import (
	"time"

	"github.com/waybill-gateway/waybill/internal/bounded"
	"github.com/waybill-gateway/waybill/internal/chain"
)

// loanBytes bounds the tokens that are held for one server.
const loanBytes = 4 << 20

// A Loan is a person's access token, which a controller has lent.
type Loan struct {
	Token string
	// It may be reused before Until, under the snapshot with this Serial. Deleting a
	// connection makes a new snapshot, so no loan outlives its connection.
	Until  time.Time
	Serial uint64
	// Rejected is set once the server has answered 401 to it.
	Rejected bool
}

// Loans holds each person's latest loan for one server.
type Loans = bounded.Cache[chain.Identity, Loan]

func newLoans() Loans {
	return bounded.NewCache(loanBytes, func(person chain.Identity, loan Loan) int {
		return len(person.Issuer) + len(person.Subject) + len(loan.Token)
	})
}

// Good reports whether a loan may be used for a call that is being decided.
func (l Loan) Good(serial uint64, now time.Time) bool {
	return !l.Rejected && l.Serial == serial && now.Before(l.Until)
}
