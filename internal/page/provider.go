package page

import (
	"net/http"
	"slices"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

var chooser = New(`<p>Choose where your account is.</p>
<div class="actions">{{range .}}<a class="button" href="{{.Link}}">{{.Name}}</a>{{end}}</div>`)

// ChooseProvider returns the provider at which to sign in: the only one, or the one
// that the parameter "provider" names. Otherwise it answers r, a GET, with links
// that make it again with that parameter.
func ChooseProvider(w http.ResponseWriter, r *http.Request, providers []string) (provider string, chosen bool) {
	query := r.URL.Query()
	switch {
	case len(providers) == 0:
		Refusal(w, "You are not signed in", receipt.Refuse(receipt.UnsupportedOperation, "no one can sign in here until an admin adds `login` to an IdentityProvider of people"))
		return "", false
	case len(providers) == 1:
		return providers[0], true
	case slices.Contains(providers, query.Get("provider")):
		return query.Get("provider"), true
	}
	type choice struct{ Name, Link string }
	var choices []choice
	for _, name := range providers {
		query.Set("provider", name)
		choices = append(choices, choice{name, "?" + query.Encode()})
	}
	chooser.Write(w, http.StatusOK, "Sign in", choices)
	return "", false
}
