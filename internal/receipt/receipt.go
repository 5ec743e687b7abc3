// Package receipt holds what the two planes and the guard must agree on: the
// words in a receipt, the bytes of a log entry, and the proof that it is logged.
package receipt

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"
	"uuid"

	"google.golang.org/protobuf/encoding/protowire"
)

// Lifetime is how long after its decision a receipt is accepted.
const Lifetime = 60 * time.Second

// Concealed begins the hash that stands for a URI's password or query in a receipt.
const Concealed = "hmac-"

// The headers that carry a receipt's proof and its id.
const (
	ProofHeader = "Waybill-Receipt"
	IDHeader    = "Waybill-Receipt-Id"
)

// A receipt's outcome.
const (
	Allow = "allow"
	Deny  = "deny"
)

// A receipt's basis: what policies were asked.
const (
	BasisFull      = "full"
	BasisReach     = "reach"
	BasisAdmission = "admission"
)

// Where a receipt's skill, action and resource came from.
const (
	FromRequest = "request"
	FromFacts   = "facts"
	FromGuard   = "guard"
	FromCaller  = "caller"
)

// The operations that are Waybill's own.
const (
	BeginChain    = "BeginChain"
	ExtendChain   = "ExtendChain"
	SignIn        = "SignIn"
	Connect       = "Connect"
	RefreshToken  = "RefreshToken"
	Authorize     = "Authorize"
	RequestAccess = "RequestAccess"
)

// The states of an access request.
const (
	RequestOpen     = "open"
	RequestApproved = "approved"
	RequestDenied   = "denied"
	RequestSpent    = "spent"
	RequestExpired  = "expired"
	RequestVoid     = "void"
)

// A result's status. StatusUnknown is never logged: it is an allow with no result.
const (
	StatusOK          = "ok"
	StatusError       = "error"
	StatusOpen        = "open"
	StatusNotSent     = "not_sent"
	StatusInterrupted = "interrupted"
	StatusUnknown     = "unknown"
)

// NewID returns an id for a log entry or a chain. Ids are ordered by time, which
// keeps an index of them cheap to append to.
func NewID() string {
	return uuid.NewV7().String()
}

// IsID admits one spelling of each UUID.
func IsID(id string) bool {
	_, err := uuid.Parse(id)
	return err == nil && len(id) == 36 && strings.ToLower(id) == id
}

// Digest returns "sha256:" and the hex digest of data.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return string(hex.AppendEncode(append(make([]byte, 0, 71), "sha256:"...), sum[:]))
}

// Hash returns the SHA-256 of text as a Dispatch holds it: nil for no text. The
// database holds tokens so too. They are random, and need no salt or stretching.
func Hash(text string) []byte {
	if text == "" {
		return nil
	}
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}

// HashParts returns a SHA-256 that no other purpose and parts would give.
func HashParts(purpose string, parts ...string) [sha256.Size]byte {
	joined := protowire.AppendString(make([]byte, 0, 512), purpose)
	for _, part := range parts {
		joined = protowire.AppendString(joined, part)
	}
	return sha256.Sum256(joined)
}
