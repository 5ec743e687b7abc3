package demo

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/examples/incident"
	"github.com/waybill-gateway/waybill/internal/localidp"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
)

// jwtLifetime is long enough to leave a demo up for the day.
const jwtLifetime = 24 * time.Hour

// A Cast is all of the story but the gateway: two identity providers, the agents
// "triage" and "incident", and the MCP server "tickets", on loopback.
type Cast struct {
	People, Agents *localidp.Issuer
	Tickets        *Tickets

	gatewayURL, agentsURL, ticketsURL string
	transport                         *http.Transport
	stops                             []func()
}

// StartCast starts a cast whose agents redeem subject tokens at gatewayURL, and
// look there for what they call. The gateway need not be up yet.
func StartCast(gatewayURL string) (_ *Cast, err error) {
	c := &Cast{gatewayURL: gatewayURL, Tickets: &Tickets{}, transport: &http.Transport{}}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	for _, issuer := range []**localidp.Issuer{&c.People, &c.Agents} {
		if *issuer, err = localidp.Start(); err != nil {
			return nil, err
		}
		c.stops = append(c.stops, (*issuer).Close)
	}
	if c.ticketsURL, err = c.serve(c.Tickets.handler()); err != nil {
		return nil, err
	}
	agents := http.NewServeMux()
	if c.agentsURL, err = c.serve(agents); err != nil {
		return nil, err
	}
	c.mountAgent(agents, "triage", "Passes a request to the agent that can meet it.", c.triage)
	c.mountAgent(agents, "incident", "Reads and closes incidents in the ticket system.", c.incident)
	return c, nil
}

func (c *Cast) serve(handler http.Handler) (url string, err error) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(port) }() // until Close
	c.stops = append(c.stops, func() { _ = server.Close() })
	return "http://" + port.Addr().String(), nil
}

// Close stops the cast.
func (c *Cast) Close() {
	c.transport.CloseIdleConnections()
	for _, stop := range c.stops {
		stop()
	}
}

// WriteResources writes the story's resource files, with this cast's addresses, to dir.
func (c *Cast) WriteResources(dir string) error {
	addresses := strings.NewReplacer(
		"https://login.example.com", c.People.URL(),
		"https://cluster.example.com", c.Agents.URL(),
		"https://agents.example.com", c.agentsURL,
		"https://tickets.example.com", c.ticketsURL,
	)
	return fs.WalkDir(incident.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(err, os.MkdirAll(dir, 0o700))
		}
		text, err := incident.Files.ReadFile(name)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, name), []byte(addresses.Replace(string(text))), 0o600)
	})
}

// Dana returns the grant with which Dana, a responder, begins a chain.
func (c *Cast) Dana() (waybill.Grant, error) {
	jwt, err := c.People.Sign(map[string]any{"sub": "dana", "groups": []string{"responders"}, "exp": time.Now().Add(jwtLifetime).Unix()})
	return waybill.Grant{SubjectToken: jwt}, err
}

// Nightly returns the grant with which the nightly agent begins a chain.
func (c *Cast) Nightly() (waybill.Grant, error) {
	return c.agentGrant("nightly")
}

func (c *Cast) agentGrant(name string) (waybill.Grant, error) {
	jwt, err := c.Agents.Sign(map[string]any{"sub": name, "exp": time.Now().Add(jwtLifetime).Unix()})
	return waybill.Grant{Assertion: jwt}, err
}

// Token trades a grant for a gateway token at the cast's gateway.
func (c *Cast) Token(ctx context.Context, grant waybill.Grant) (string, error) {
	token, err := waybill.TokenClient{GatewayURL: c.gatewayURL, HTTPClient: &http.Client{Transport: c.transport}}.Exchange(ctx, grant)
	return token.AccessToken, err
}

// client returns an HTTP client that presents a gateway token.
func (c *Cast) client(token string) *http.Client {
	return &http.Client{Transport: &oauth2.Transport{Base: c.transport, Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})}}
}
