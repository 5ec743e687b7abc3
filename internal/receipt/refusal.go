package receipt

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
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
	// ConnectURL is where the person can connect the account that the call lacks.
	ConnectURL string
	// RetryAfter is when a limit will let the call through, if that is known.
	RetryAfter time.Duration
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
	return RefusalOr(err, fallback, "")
}

// RefusalOr is AsRefusal with a detail to go with the fallback reason.
func RefusalOr(err error, fallback Reason, detail string) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	return &Refusal{Reason: fallback, Detail: detail}
}

// RetryDelay returns how long to wait before sending the call again, in whole
// seconds. It is zero unless the refusal is a 429 or a 503, after which nothing ran.
func (r *Refusal) RetryDelay() time.Duration {
	if status := r.Reason.HTTPStatus(); status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
		return 0
	}
	return max(r.RetryAfter+time.Second-1, time.Second).Truncate(time.Second)
}

// SetRetryAfter puts RetryDelay in a reply's headers, if there is one.
func (r *Refusal) SetRetryAfter(header http.Header) {
	if delay := r.RetryDelay(); delay > 0 {
		header.Set("Retry-After", strconv.Itoa(int(delay.Seconds())))
	}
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
