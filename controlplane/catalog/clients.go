package catalog

import (
	"fmt"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// client checks a Client's gateway, at which its metadataUrl must name it alone.
func (r references) client(client *waybillv1.Client) {
	r.find("", "gateway", gatewayKind, client.GetGateway())
	if client.MetadataUrl == nil {
		return
	}
	for key, item := range r.after.resources {
		other := item.GetResource().GetClient()
		if other.GetMetadataUrl() == client.GetMetadataUrl() && other.GetGateway() == client.GetGateway() && key.Name != client.GetName() {
			r.report("metadataUrl", fmt.Sprintf("is also that of %v, and a client_id must name one client", key))
		}
	}
}

// actors checks a matcher that, unlike others, may name Clients.
func (r references) actors(field string, matcher *waybillv1.PrincipalMatcher) {
	if len(matcher.GetClients()) == 0 {
		r.principals(field, matcher)
	}
	for i, name := range matcher.GetClients() {
		if !strings.Contains(name, "*") {
			r.find(field, fmt.Sprintf("clients[%d]", i), clientKind, name)
		}
	}
}
