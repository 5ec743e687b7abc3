// Package browser signs a person's browser in at a replica, and carries a flow from
// one request to the next. All state is sealed in the browser, so each step may
// reach another replica. There is no session: each flow asks the provider afresh.
package browser

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/internal/oidc"
	"github.com/waybill-gateway/waybill/internal/page"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// CallbackPath is the redirect URI, under the gateway's URL, that providers must allow.
const CallbackPath = "/callback"

const signInPurpose = "sign-in"

// A Desk sends browsers to providers, and receives them back.
type Desk struct {
	gate *gate.Gate
	now  func() time.Time
	// flows are by name, and are all added before any request is served.
	flows map[string]func(http.ResponseWriter, *http.Request, Arrival, json.RawMessage)
}

// Mount adds the callback to mux.
func Mount(mux *http.ServeMux, g *gate.Gate, now func() time.Time) *Desk {
	d := &Desk{gate: g, now: now, flows: map[string]func(http.ResponseWriter, *http.Request, Arrival, json.RawMessage){}}
	mux.HandleFunc("GET "+CallbackPath, d.Page(0, d.serveCallback))
	return d
}

// Page returns a handler that finds room for a request, with a body of at most limit
// bytes, and serves it under the snapshot in force.
func (d *Desk) Page(limit int64, serve func(http.ResponseWriter, *http.Request, *snapshot.Snapshot)) http.HandlerFunc {
	underCurrent := func(w http.ResponseWriter, r *http.Request) {
		current, err := d.gate.Current()
		if err != nil {
			refuse(w, err)
			return
		}
		serve(w, r, current)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if err := d.gate.ServeUnknown(w, r, limit, underCurrent); err != nil {
			refuse(w, err)
		}
	}
}

// An Arrival is a person whom a provider has just vouched for, and who is not revoked.
type Arrival struct {
	oidc.Person
	// Snapshot is the one that admitted them.
	Snapshot *snapshot.Snapshot
}

// A Flow is a reason to sign a browser in. It carries a T, as JSON, across the sign-in.
type Flow[T any] struct {
	desk *Desk
	name string
}

// NewFlow adds a flow that goes on at arrive.
func NewFlow[T any](d *Desk, name string, arrive func(http.ResponseWriter, *http.Request, Arrival, T)) Flow[T] {
	d.flows[name] = func(w http.ResponseWriter, r *http.Request, arrival Arrival, carried json.RawMessage) {
		var value T
		if err := json.Unmarshal(carried, &value); err != nil {
			refuse(w, err)
			return
		}
		arrive(w, r, arrival, value)
	}
	return Flow[T]{d, name}
}

// Options say how to sign a browser in.
type Options struct {
	// Offline asks the provider for a refresh token.
	Offline bool
}

// A signIn is what a browser keeps while it is at the provider.
type signIn struct {
	Attempt oidc.Attempt
	Flow    string
	Carried json.RawMessage
}

// SignIn answers r, a GET, by sending the browser to a provider. If the person must
// choose one, r is made again with the parameter "provider".
func (f Flow[T]) SignIn(w http.ResponseWriter, r *http.Request, current *snapshot.Snapshot, options Options, value T) {
	provider, chosen := page.ChooseProvider(w, r, current.Login.Providers())
	if !chosen {
		return
	}
	location, attempt, err := current.Login.Begin(r.Context(), oidc.Request{Provider: provider, RedirectURI: current.URL + CallbackPath, Offline: options.Offline})
	var carried []byte
	if err == nil {
		carried, err = json.Marshal(value)
	}
	if err == nil {
		err = f.desk.Keep(w, r, current, signInPurpose, attempt.State, signIn{attempt, f.name, carried})
	}
	if err != nil {
		refuse(w, f.desk.gate.RefuseSignIn(err))
		return
	}
	page.Redirect(w, location)
}

func (d *Desk) serveCallback(w http.ResponseWriter, r *http.Request, current *snapshot.Snapshot) {
	var begun signIn
	var person oidc.Person
	query := r.URL.Query()
	err := d.Take(w, r, current, signInPurpose, query.Get("state"), &begun)
	if err == nil {
		person, err = current.Login.Finish(r.Context(), begun.Attempt, query, d.now())
	}
	arrive := d.flows[begun.Flow]
	if err == nil && arrive == nil {
		err = receipt.Refuse(receipt.UnsupportedOperation, "the sign-in was begun by a newer replica; start again")
	}
	if err != nil {
		refuse(w, d.gate.RefuseSignIn(err))
		return
	}
	if err := d.gate.Welcome(person.Principal); err != nil {
		refuse(w, err)
		return
	}
	arrive(w, r, Arrival{person, current}, begun.Carried)
}

func refuse(w http.ResponseWriter, err error) { page.Refusal(w, "You are not signed in", err) }
