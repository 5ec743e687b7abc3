// Package oauth is the gateway as an OAuth authorization server: it reads requests
// to sign in and for tokens, words the answers, and publishes keys and metadata.
// Package gate decides them.
package oauth

import (
	"net/http"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/browser"
	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	authorizePath = "/authorize"
	consentPath   = "/consent"
	registerPath  = "/register"
)

type server struct {
	gate   *gate.Gate
	desk   *browser.Desk
	signIn browser.Flow[authorization]
	now    func() time.Time
}

// Mount adds the authorization server's endpoints and public documents to mux.
func Mount(mux *http.ServeMux, g *gate.Gate, desk *browser.Desk, now func() time.Time) {
	s := &server{gate: g, desk: desk, now: now}
	s.signIn = browser.NewFlow(desk, "authorize", s.askConsent)
	mux.HandleFunc("GET "+authorizePath, desk.Page(0, s.serveAuthorize))
	mux.HandleFunc("POST "+consentPath, desk.Page(maxFormBytes, s.serveConsent))
	share(mux, http.MethodPost, token.EndpointPath, s.withRoom(s.serveToken))
	share(mux, http.MethodPost, registerPath, s.withRoom(s.serveRegister))
	s.publish(mux)
}

// withRoom waits for a request's body, or refuses it if there is no room for it.
func (s *server) withRoom(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := s.gate.ServeUnknown(w, r, maxFormBytes, serve); err != nil {
			refuse(w, err)
		}
	}
}

// share serves an endpoint that reads no cookie, and so may be called from any web page.
func share(mux *http.ServeMux, method, path string, serve http.HandlerFunc) {
	mux.HandleFunc(method+" "+path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Expose-Headers", receipt.IDHeader)
		serve(w, r)
	})
	mux.HandleFunc("OPTIONS "+path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, *")
		w.WriteHeader(http.StatusNoContent)
	})
}
