package browser

import (
	"net/http"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// stepLifetime is how long a person has for one step, such as signing in or consenting.
const stepLifetime = 10 * time.Minute

const (
	// maxCookies bounds the steps that one browser has open. The oldest give way.
	maxCookies = 12
	// maxCookieBytes is the most that browsers keep of a name and its value.
	maxCookieBytes = 4096
)

// A kept value is what a cookie holds.
type kept struct {
	Expiry int64
	Value  any
}

// Keep leaves value with one browser, sealed, for Take on any replica. key must be
// random and URL-safe. It travels apart, as an OAuth state or a form's field, so
// that only the browser which began a step can finish it.
func (d *Desk) Keep(w http.ResponseWriter, r *http.Request, current *snapshot.Snapshot, purpose, key string, value any) error {
	sealed, err := current.Tokens.Seal(cookiePurpose(purpose, key), kept{d.now().Add(stepLifetime).Unix(), value})
	if err != nil {
		return err
	}
	prefix := cookiePrefix(current)
	if len(prefix)+len(key)+len(sealed) > maxCookieBytes {
		return receipt.Refuse(receipt.TooLarge, "the request is too long to keep in a cookie")
	}
	var open []string // oldest first, as RFC 6265 section 5.4 has them sent
	for _, cookie := range r.Cookies() {
		if strings.HasPrefix(cookie.Name, prefix) {
			open = append(open, cookie.Name)
		}
	}
	for _, name := range open[:max(len(open)+1-maxCookies, 0)] {
		setCookie(w, name, "", -1)
	}
	setCookie(w, prefix+key, sealed, int(stepLifetime.Seconds()))
	return nil
}

// Take reads into value what Keep left with this browser, and has the browser forget it.
func (d *Desk) Take(w http.ResponseWriter, r *http.Request, current *snapshot.Snapshot, purpose, key string, value any) error {
	found := kept{Value: value}
	cookie, err := r.Cookie(cookiePrefix(current) + key)
	if err != nil || !current.Tokens.Unseal(cookiePurpose(purpose, key), cookie.Value, &found) {
		return receipt.Refuse(receipt.InvalidToken, "this step was begun in another browser, is already done, or was left too long; start again, with cookies allowed")
	}
	setCookie(w, cookie.Name, "", -1)
	if d.now().Unix() >= found.Expiry {
		return receipt.Refuse(receipt.TokenExpired, "this step took over %.0f minutes; start again", stepLifetime.Minutes())
	}
	return nil
}

func cookiePurpose(purpose, key string) string { return "cookie " + purpose + " " + key }

// hostOnly marks a cookie that no other host, and no page without TLS, can set.
const hostOnly = "__Host-"

func cookiePrefix(current *snapshot.Snapshot) string {
	if strings.HasPrefix(current.URL, "https:") {
		return hostOnly + "waybill-step-"
	}
	return "waybill-step-"
}

// setCookie uses Lax, since a provider sends the browser back from another site.
func setCookie(w http.ResponseWriter, name, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: maxAge,
		HttpOnly: true, Secure: strings.HasPrefix(name, hostOnly), SameSite: http.SameSiteLaxMode,
	})
}
