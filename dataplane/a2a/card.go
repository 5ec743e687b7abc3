package a2a

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// The extensions that are between an agent and the gateway.
const (
	DelegationExtension = "https://api.p0.app/agentic/a2a/extensions/subject-delegation/v1"
	GuardExtension      = "https://github.com/waybill-gateway/waybill/a2a/extensions/guard/v1"
)

const (
	maxCardBytes = 1 << 20
	// maxFieldBytes bounds each text that is kept from a card.
	maxFieldBytes = 1 << 10
)

// A card is what calls need of an agent's card. It never changes.
type card struct {
	// endpoints are those that work through the gateway, best first, one for each dialect.
	endpoints []endpoint
	// extensions are the gateway's own, if declared.
	extensions []string
	// actor is who the agent asks to be delegated to, if it declares that extension.
	actor chain.Identity
}

// An endpoint is where an agent takes calls in one dialect.
type endpoint struct {
	dialect
	// path is escaped, and lies under the agent's URL.
	path string
	// port is for gRPC, if the card gives one on the agent's own host.
	port   string
	tenant string
}

// readCard reads a card in the form of either version, or of both.
func readCard(text []byte, base *url.URL) (*card, error) {
	doc, err := strictjson.Parse(text, receipt.CardUnavailable)
	if err != nil {
		return nil, within("the agent's card", err)
	}
	c, root := &card{}, doc.Root()
	for listed := range root.Get("supportedInterfaces").Elements() {
		d := dialect{listed.Get("protocolBinding").Text(), minorVersion(cmp.Or(listed.Get("protocolVersion").Text(), version1))}
		c.add(d, listed.Get("url").Text(), listed.Get("tenant").Text(), base)
	}
	version := minorVersion(cmp.Or(root.Get("protocolVersion").Text(), version03))
	c.add(dialect{cmp.Or(root.Get("preferredTransport").Text(), bindingJSONRPC), version}, root.Get("url").Text(), "", base)
	for listed := range root.Get("additionalInterfaces").Elements() {
		c.add(dialect{listed.Get("transport").Text(), version}, listed.Get("url").Text(), "", base)
	}
	for extension := range root.Get("capabilities").Get("extensions").Elements() {
		uri := extension.Get("uri").Text()
		if uri != DelegationExtension && uri != GuardExtension || slices.Contains(c.extensions, uri) {
			continue
		}
		if c.extensions = append(c.extensions, uri); uri == DelegationExtension {
			actor := extension.Get("params").Get("actor_identity")
			c.actor = chain.Identity{Issuer: actor.Get("iss").Text(), Subject: actor.Get("sub").Text()}
		}
	}

	switch {
	case doc.Err() != nil:
		return nil, within("the agent's card", doc.Err())
	case len(c.endpoints) == 0:
		return nil, receipt.Refuse(receipt.CardMismatch, "the agent's card has no interface for A2A 1.0 or 0.3 with a path under the agent's url")
	case c.delegates() && (!isShort(c.actor.Issuer) || !isShort(c.actor.Subject)):
		return nil, receipt.Refuse(receipt.CardMismatch, "the agent's card declares subject delegation, but lacks iss and sub in params.actor_identity")
	}
	return c, nil
}

func isShort(text string) bool {
	return text != "" && len(text) <= maxFieldBytes
}

// add takes an interface if it can be used, and never takes its host.
func (c *card) add(d dialect, address, tenant string, base *url.URL) {
	if _, err := c.endpoint(d); err == nil || !d.supported() || !isShort(address) || len(tenant) > maxFieldBytes || !isPlainPath(tenant) {
		return
	}
	e := endpoint{dialect: d}
	if d.version == version1 {
		e.tenant = tenant
	}
	if d.binding == bindingGRPC {
		if _, after, ok := strings.Cut(address, "://"); ok {
			address = strings.Trim(after, "/")
		}
		if target, err := url.Parse("//" + address); err == nil && strings.EqualFold(target.Hostname(), base.Hostname()) {
			e.port = target.Port()
		}
		c.endpoints = append(c.endpoints, e)
		return
	}
	target, err := url.Parse(address)
	if err != nil || target.Opaque != "" || !isPlainPath(target.Path) {
		return
	}
	e.path = cmp.Or(target.EscapedPath(), "/")
	if strings.HasPrefix(e.path+"/", strings.TrimSuffix(base.EscapedPath(), "/")+"/") {
		c.endpoints = append(c.endpoints, e)
	}
}

// endpoint returns where to send a call, or a refusal that names what the agent speaks.
func (c *card) endpoint(d dialect) (endpoint, error) {
	for _, e := range c.endpoints {
		if e.dialect == d {
			return e, nil
		}
	}
	var spoken []string
	for _, e := range c.endpoints {
		spoken = append(spoken, e.String())
	}
	return endpoint{}, receipt.Refuse(receipt.UnsupportedVersion, "the request is %s, but the agent speaks only %s", d, strings.Join(spoken, ", "))
}

func (c *card) delegates() bool {
	return slices.Contains(c.extensions, DelegationExtension)
}

// within says which text a refusal is about.
func within(what string, err error) error {
	refusal := receipt.AsRefusal(err, receipt.UpstreamInvalid)
	return receipt.Refuse(refusal.Reason, "%s: %s", what, refusal.Detail)
}

// hostPort returns an address that gRPC clients can dial.
func hostPort(address *url.URL) string {
	port := "443"
	if address.Scheme == "http" {
		port = "80"
	}
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port))
}
