package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/controlplane/signin"
	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/page"
	"github.com/waybill-gateway/waybill/internal/trust"
)

// browserWait is how long a person has to sign in.
const browserWait = 10 * time.Minute

// signIn has a browser go through the controller and back to loopback, and returns the token.
func signIn(ctx context.Context, admin *adminFlags, port uint16, show func(link, mark string)) (string, error) {
	client, err := admin.signInClient(ctx)
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return "", err
	}
	redirectURI, state, verifier := "http://"+listener.Addr().String()+"/", rand.Text(), oauth2.GenerateVerifier()

	var token *oauth2.Token
	var outcome error
	var first sync.Once
	answered := make(chan struct{})
	server := &http.Server{ReadHeaderTimeout: time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, err := codeflow.Code(r.URL.Query(), state)
		if r.URL.Query().Get("state") != state { // a stray request must not end the wait
			page.Refusal(w, "You are not signed in", err)
			return
		}
		first.Do(func() {
			defer close(answered)
			if outcome = errors.New("the sign-in was cancelled"); err == nil {
				token, outcome = client.Redeem(ctx, code, redirectURI, verifier)
			}
		})
		if outcome != nil {
			page.Message(w, http.StatusForbidden, "You are not signed in", outcome.Error())
		} else {
			page.Message(w, http.StatusOK, "You are signed in", "Close this page, and go back to the terminal.")
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Shutdown(ctx) }()

	show(client.Location(redirectURI, state, verifier), signin.Mark(oauth2.S256ChallengeFromVerifier(verifier)))
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(browserWait):
		return "", fmt.Errorf("no browser came back in %.0f minutes", browserWait.Minutes())
	case <-answered:
	}
	if outcome != nil {
		return "", outcome
	}
	return token.AccessToken, nil
}

// signInClient returns the controller as an authorization server, once it has answered.
func (f *adminFlags) signInClient(ctx context.Context) (*codeflow.Client, error) {
	if !trust.IsPrivate(f.url()) {
		return nil, errors.New("--controller must be https, or on loopback, to sign in")
	}
	ca, err := readCA(f.caFile)
	if err != nil {
		return nil, err
	}
	config, err := trust.TLSConfig(ca)
	if err != nil {
		return nil, err
	}
	client := &codeflow.Client{
		Server: "the controller", ID: "waybill", AuthorizationURL: f.url() + signin.LoginPath, TokenURL: f.url() + signin.TokenPath,
		HTTP: &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, CheckRedirect: trust.NoRedirects, Timeout: f.timeout},
	}
	probe, err := http.NewRequestWithContext(ctx, http.MethodHead, client.AuthorizationURL, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.HTTP.Do(probe)
	if err != nil {
		return nil, f.noAnswer(err)
	}
	return client, response.Body.Close()
}

// openBrowser may fail unnoticed, since the link has been printed.
func openBrowser(link string) {
	opener := exec.Command("xdg-open", link)
	switch runtime.GOOS {
	case "darwin":
		opener = exec.Command("open", link)
	case "windows":
		opener = exec.Command("rundll32", "url.dll,FileProtocolHandler", link)
	}
	go func() { _ = opener.Run() }()
}
