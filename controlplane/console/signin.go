package console

import (
	"cmp"
	"context"
	"crypto/subtle"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane/signin"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/trust"
)

// formTokenField is the name under which every form posts its session's token.
const formTokenField = "form-token"

// signedIn serves a page to one who has a session, whose credential the API still takes.
func signedIn(serve page) page {
	return func(v *visit) (err error) {
		if err := v.resume(); err != nil {
			return err
		}
		if v.caller, err = v.callerOf(v.session); err != nil {
			return err
		}
		return v.withForm(maxFormBytes, func(v *visit) error {
			if err := v.checkFormToken(); err != nil {
				return err
			}
			return serve(v)
		})
	}
}

// resume finds the session that the browser's cookie names.
func (v *visit) resume() error {
	cookie, err := v.r.Cookie(v.cookie().Name)
	if err != nil {
		return errNoSession()
	}
	v.session, err = v.sessions.find(v.ctx, asCookie, cookie.Value)
	v.ctx = withCredential(v.ctx, v.session.Credential)
	return err
}

func (v *visit) callerOf(s session) (*waybillv1.GetCallerResponse, error) {
	return v.api.access.GetCaller(withCredential(v.ctx, s.Credential), new(waybillv1.GetCallerRequest))
}

func (v *visit) checkFormToken() error {
	if v.posted() && subtle.ConstantTimeCompare([]byte(v.r.PostForm.Get(formTokenField)), []byte(v.session.mark(formTokenField))) != 1 {
		return refuse(connect.CodePermissionDenied, "this form is not from the present session, so nothing was changed: open it again")
	}
	return nil
}

// cookie returns the session's, with no value. It is Lax so that a link from a chat
// opens signed in, which is safe because no GET changes anything.
func (v *visit) cookie() *http.Cookie {
	cookie := &http.Cookie{Name: "__Host-waybill-console", Path: "/", Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	address := url.URL{Host: v.r.Host}
	// Only loopback may be served without TLS. Its ports share cookies, so each takes its own name.
	if trust.IsLoopback(address.Hostname()) && v.r.TLS == nil && !strings.HasPrefix(v.config.URL, "https:") {
		cookie.Name, cookie.Path, cookie.Secure = "waybill-console-"+address.Port(), Root, false
	}
	return cookie
}

// admit asks the API whether it takes a credential, and then enters.
func (v *visit) admit(s session, next string) error {
	if _, err := v.callerOf(s); err != nil {
		return err
	}
	return v.enter(s, next)
}

// enter starts a session, and moves on to a page.
func (v *visit) enter(s session, next string) error {
	cookie := v.cookie()
	var err error
	if cookie.Value, _, err = v.sessions.start(v.ctx, asCookie, s); err != nil {
		return err
	}
	http.SetCookie(v.w, cookie)
	return v.redirect(ownPage(next))
}

// ownPage returns an address if it is in the console, and otherwise the first page.
func ownPage(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || len(address) > signin.MaxNextBytes || !strings.HasPrefix(path.Clean(parsed.Path), Root) {
		return Root
	}
	return (&url.URL{Path: path.Clean(parsed.Path), RawQuery: parsed.Query().Encode()}).String()
}

type signInView struct{ Next, ProviderLink, TokenError, Notice, Code, Maker string }

func (v *visit) showSignIn(status int, view signInView) error {
	view.Next = ownPage(cmp.Or(view.Next, v.r.Form.Get("next")))
	view.ProviderLink = signin.BrowserURL(view.Next)
	return v.render(status, "sign-in", "Sign in", view)
}

func (v *visit) signInPage() error { return v.showSignIn(http.StatusOK, signInView{}) }

func (v *visit) signInWithToken() error {
	token := strings.TrimSpace(v.r.PostForm.Get("token"))
	if token == "" {
		return v.showSignIn(http.StatusUnauthorized, signInView{TokenError: "paste the text of admin.token"})
	}
	err := v.admit(session{Credential: token}, v.r.PostForm.Get("next"))
	if code := connect.CodeOf(err); code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied {
		return v.showSignIn(http.StatusUnauthorized, signInView{TokenError: message(err)})
	}
	return err
}

// Arrive signs in a browser that a provider has just vouched for, with the token made for it.
func (c *Console) Arrive(w http.ResponseWriter, r *http.Request, token, next string) {
	c.handler(func(v *visit) error { return v.enter(session{Credential: token, Own: true}, next) }).ServeHTTP(w, r)
}

// Link returns the path and query that sign one browser in with a credential, and when they lapse.
func (c *Console) Link(ctx context.Context, credential string) (string, time.Time, error) {
	code, expires, err := c.sessions.start(ctx, asLink, session{Credential: credential})
	return link("link", "code", code), expires, err
}

func (v *visit) followLink() error {
	// Ask first, unless the person opened it and has no session to lose. Otherwise a
	// stranger could sign them in as someone else, or a link's preview use it up.
	opened := v.r.Header.Get("Sec-Fetch-Site") == "none" && v.r.Header.Get("Sec-Purpose") == ""
	follow := v.offerLink
	if v.posted() || opened && v.resume() != nil {
		follow = v.useLink
	}
	err := follow(v.r.Form.Get("code"))
	if connect.CodeOf(err) == connect.CodeUnauthenticated {
		return v.showSignIn(http.StatusUnauthorized, signInView{Notice: "This link has been used, or has lapsed. The command “waybill console” prints another."})
	}
	return err
}

func (v *visit) offerLink(code string) error {
	linked, err := v.sessions.find(v.ctx, asLink, code)
	if err != nil {
		return err
	}
	maker, err := v.callerOf(linked)
	if err != nil {
		return err
	}
	return v.showSignIn(http.StatusOK, signInView{Code: code, Maker: maker.GetAuthor()})
}

func (v *visit) useLink(code string) error {
	linked, err := v.sessions.take(v.ctx, asLink, code)
	if err != nil {
		return err
	}
	return v.admit(linked, Root)
}

// signOut ends a session even if the API will not take its credential just now.
func (v *visit) signOut() error {
	if err := v.endSession(); err != nil && connect.CodeOf(err) != connect.CodeUnauthenticated {
		return err
	}
	return v.redirect(link("sign-in"))
}

func (v *visit) endSession() error {
	if err := v.resume(); err != nil {
		return err
	}
	if err := v.checkFormToken(); err != nil {
		return err
	}
	_, err := v.sessions.take(v.ctx, asCookie, v.session.secret)
	if err != nil {
		return err
	}
	cookie := v.cookie()
	cookie.MaxAge = -1
	if http.SetCookie(v.w, cookie); v.session.Own {
		_, err = v.api.access.SignOut(v.ctx, new(waybillv1.SignOutRequest))
	}
	return err
}
