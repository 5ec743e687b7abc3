package demo

import (
	"cmp"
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
	toGateway                         *http.Client
	stops                             []func()
}

// StartCast starts a cast behind the gateway at gatewayURL, which need not be up yet.
// The agents and the MCP server reach it through toGateway, unless that is nil.
func StartCast(gatewayURL string, toGateway *http.Client) (_ *Cast, err error) {
	c := &Cast{gatewayURL: gatewayURL, Tickets: &Tickets{}, transport: &http.Transport{}}
	c.toGateway = cmp.Or(toGateway, &http.Client{Transport: c.transport})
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
	tickets, agents := http.NewServeMux(), http.NewServeMux()
	if c.ticketsURL, err = c.serve(tickets); err != nil {
		return nil, err
	}
	if c.agentsURL, err = c.serve(agents); err != nil {
		return nil, err
	}
	guard, err := c.guard(c.ticketsURL + "/mcp")
	if err != nil {
		return nil, err
	}
	tickets.Handle("/mcp", c.Tickets.handler(guard))
	return c, errors.Join(
		c.mountAgent(agents, "triage", "Passes a request to the agent that can meet it.", c.triage),
		c.mountAgent(agents, "incident", "Reads and closes incidents in the ticket system.", c.incident),
	)
}

func (c *Cast) guard(audience string) (*waybill.Guard, error) {
	return waybill.NewGuard(waybill.GuardConfig{GatewayURL: c.gatewayURL, Audience: audience, HTTPClient: c.toGateway})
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
	jwt, err := c.agentJWT("nightly")
	return waybill.Grant{Assertion: jwt}, err
}

func (c *Cast) agentJWT(name string) (string, error) {
	return c.Agents.Sign(map[string]any{"sub": name, "exp": time.Now().Add(jwtLifetime).Unix()})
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
