package receipt

import (
	"errors"
	"fmt"
	"strings"
)

// maxDetailBytes bounds a detail, which may quote what a caller sent.
const maxDetailBytes = 512

// A Refusal is an error that is safe to record and to show to the caller.
type Refusal struct {
	Reason Reason
	// Detail says what to fix. It never holds a credential, a message's text or a
	// tool's arguments.
	Detail string
	// ReceiptID is the call's receipt, if it has one.
	ReceiptID string
	// RequestID is the access request that stands in the call's way, if one does.
	RequestID string
}

// Refuse returns a refusal with a formatted detail. Quote a caller's text with %q.
func Refuse(reason Reason, format string, args ...any) *Refusal {
	detail := fmt.Sprintf(format, args...)
	if len(detail) > maxDetailBytes {
		detail = detail[:maxDetailBytes] + "..."
	}
	return &Refusal{Reason: reason, Detail: strings.ToValidUTF8(detail, "")}
}

// AsRefusal returns the refusal in err. Any other error is not known to be safe
// to show, so it becomes a refusal for the fallback reason, without its text.
func AsRefusal(err error, fallback Reason) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	return &Refusal{Reason: fallback}
}

// Error returns the wording that callers see in every protocol.
func (r *Refusal) Error() string {
	text := string(r.Reason)
	if r.Detail != "" {
		text += ": " + r.Detail
	}
	if r.ReceiptID != "" {
		text += " (receipt " + r.ReceiptID + ")"
	}
	return text
}
