package a2a

import (
	"net/url"
	"strings"

	"github.com/waybill-gateway/waybill/internal/pattern"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// pushIsOff refuses a push config operation on a bridge without pushUrls. A2A has
// that error come before any about the parameters or the task.
func (c *call) pushIsOff() error {
	current, err := c.Gate.Current()
	if err != nil {
		return err
	}
	if route, err := current.Route(c.target()); err == nil && len(route.Bridge.GetPushUrls()) == 0 {
		return c.checkWebhooks(nil)
	}
	return nil
}

// checkWebhooks holds a request to its bridge's pushUrls. Deliveries go from the
// agent straight to the webhook, so this is the only check that they get. A
// refusal does not quote the URL, which may hold a secret.
func (q *request) checkWebhooks(pushURLs []string) error {
	if len(pushURLs) == 0 && (q.op.push || len(q.webhooks) > 0) {
		q.pushOff = true
		return receipt.Refuse(receipt.WebhookNotAllowed, "bridge %q has no pushUrls, so push notifications are off", q.bridge)
	}
	for _, webhook := range q.webhooks {
		if !isPlainURL(webhook) {
			return receipt.Refuse(receipt.WebhookNotAllowed, "a webhook's URL must have no user name, fragment, backslash, white space or dot segment")
		}
		if !pattern.MatchAny(pushURLs, webhook) {
			return receipt.Refuse(receipt.WebhookNotAllowed, "the webhook's URL is not among the pushUrls of bridge %q", q.bridge)
		}
	}
	return nil
}

// isPlainURL reports whether every HTTP client would go where the text seems to say.
func isPlainURL(text string) bool {
	address, err := url.Parse(text)
	return err == nil && address.User == nil && !strings.ContainsAny(text, "# \\") && isPlainPath(address.Path)
}

// isPlainPath reports whether no server would normalize a decoded path into another.
func isPlainPath(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if name, _, _ := strings.Cut(segment, ";"); name == "." || name == ".." {
			return false
		}
	}
	return !strings.ContainsFunc(path, func(r rune) bool { return r < ' ' || r == '\\' || r == '%' })
}
