package doctor

import (
	"context"

	"github.com/waybill-gateway/waybill/dataplane/browser"
	"github.com/waybill-gateway/waybill/internal/codeflow"
)

// checkLogin discovers where a provider signs people in. Only a sign-in can try its secret.
func (v view) checkLogin(ctx context.Context, f *Finding) {
	login, err := v.snapshot.Providers.Login(f.Name)
	if err == nil {
		err = login.Probe(ctx)
	}
	if err != nil {
		f.note(Failed, "cannot discover where people sign in: %v", err)
		return
	}
	f.note(OK, "its client %q must allow the redirect URI %s", login.GetClientId(), v.snapshot.URL+browser.CallbackPath)
}

func (v view) checkPersonal(f *Finding) {
	f.note(OK, "its provider must allow the redirect URI %s", codeflow.ServerRedirectURI(v.snapshot.URL, f.Name))
	v.needLogin(f, "its personal credential")
}

func (v view) needLogin(f *Finding, what string) {
	if len(v.snapshot.Login.Providers()) == 0 {
		f.note(Failed, "no IdentityProvider has a login, so nobody can use %s", what)
	}
}
