package a2a

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"slices"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// securityScheme is the name that published cards give the gateway's bearer token.
const securityScheme = "waybill"

type (
	members  = map[string]any
	elements = []any
)

// A publisher turns an agent's card into the gateway's card for that agent.
type publisher struct {
	gatewayURL, address, tenant string
	// push says that the bridge allows some webhook.
	push   bool
	signer *token.Issuer
}

func (q *request) publisher(current *snapshot.Snapshot, route *snapshot.Route) publisher {
	return publisher{current.URL, route.PublicURL, tenantOf(q.bridge, q.agent), len(route.Bridge.GetPushUrls()) > 0, current.Tokens}
}

// publish returns a card that clients of both versions can read. It offers the
// endpoints of the agent's public card, which are those that calls are routed by.
func (p publisher) publish(text []byte, endpoints []endpoint) ([]byte, error) {
	var card members
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if len(text) > maxCardBytes || decoder.Decode(&card) != nil || card == nil {
		return nil, receipt.Refuse(receipt.CardUnavailable, "the agent's card is not a JSON object of at most %d bytes", maxCardBytes)
	}
	capabilities, _ := card["capabilities"].(members)
	if capabilities == nil {
		capabilities = members{}
	}
	extended := card["supportsAuthenticatedExtendedCard"] == true || capabilities["extendedAgentCard"] == true

	drop(card, "supportedInterfaces", "url", "preferredTransport", "additionalInterfaces", "protocolVersion",
		"securitySchemes", "securityRequirements", "security", "signatures", "supportsAuthenticatedExtendedCard", "capabilities")
	if skills, ok := card["skills"].(elements); ok {
		for _, skill := range skills {
			skill, _ := skill.(members)
			drop(skill, "securityRequirements", "security")
		}
	}
	card["capabilities"] = p.capabilities(capabilities, extended)
	if err := p.addInterfaces(card, endpoints); err != nil {
		return nil, err
	}
	// The fields of 0.3 are there only for its clients: the schema of 1.0 has no room for them.
	legacy := card["url"] != nil
	p.addSecurity(card, legacy)
	if extended && legacy {
		card["supportsAuthenticatedExtendedCard"] = true
	}
	return p.signed(card)
}

func drop(object members, names ...string) {
	maps.DeleteFunc(object, func(key string, _ any) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strictjson.SameName([]byte(key), name) })
	})
}

func (p publisher) capabilities(capabilities members, extended bool) members {
	if !p.push {
		drop(capabilities, "pushNotifications")
		capabilities["pushNotifications"] = false
	}
	if extended {
		capabilities["extendedAgentCard"] = true
	}
	if extensions, ok := capabilities["extensions"].(elements); ok {
		capabilities["extensions"] = slices.DeleteFunc(extensions, func(extension any) bool {
			declared, _ := extension.(members)
			return declared["uri"] == DelegationExtension || declared["uri"] == GuardExtension
		})
	}
	return capabilities
}

func (p publisher) addSecurity(card members, legacy bool) {
	bearer := members{"scheme": "Bearer", "bearerFormat": "JWT", "description": "A gateway token from " + p.gatewayURL + token.EndpointPath}
	scheme := members{"httpAuthSecurityScheme": bearer}
	card["securitySchemes"] = members{securityScheme: scheme}
	card["securityRequirements"] = elements{members{"schemes": members{securityScheme: members{"list": elements{}}}}}
	if legacy {
		maps.Copy(scheme, bearer)
		scheme["type"], card["security"] = "http", elements{members{securityScheme: elements{}}}
	}
}

func (p publisher) addInterfaces(card members, endpoints []endpoint) error {
	gateway, err := url.Parse(p.gatewayURL)
	if err != nil {
		return err
	}
	var supported, legacy elements
	for _, e := range endpoints {
		listed := members{"url": p.address, "protocolBinding": e.binding, "protocolVersion": e.version}
		if e.binding == bindingGRPC {
			if gateway.Path != "" {
				continue // gRPC's paths cannot go under a prefix
			}
			listed["url"], listed["tenant"] = hostPort(gateway), p.tenant
		}
		supported = append(supported, listed)
		if e.version != version03 {
			continue
		}
		if legacy == nil {
			card["url"], card["preferredTransport"], card["protocolVersion"] = p.address, e.binding, "0.3.0"
		}
		legacy = append(legacy, members{"url": p.address, "transport": e.binding})
		card["additionalInterfaces"] = legacy
	}
	if supported == nil {
		return receipt.Refuse(receipt.CardMismatch, "the agent speaks only gRPC, which needs a gateway url without a path")
	}
	card["supportedInterfaces"] = supported
	return nil
}
