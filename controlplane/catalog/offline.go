package catalog

import (
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// DefaultURL is that of the default gateway, unless the first start is given another.
const DefaultURL = "http://127.0.0.1:8421"

// NewDefaultGateway returns the resource that the first start applies.
func NewDefaultGateway(url string) *waybillv1.Resource {
	return &waybillv1.Resource{Kind: &waybillv1.Resource_Gateway{Gateway: &waybillv1.Gateway{Name: DefaultGateway, Url: url}}}
}

// Check returns what applying resources to a new controller would give, or the
// *RefusedError that it would refuse them with. Every secret is taken to exist.
func Check(resources []*waybillv1.Resource) ([]*waybillv1.SnapshotResource, error) {
	state := emptyState()
	state.resources[defaultGateway] = &waybillv1.SnapshotResource{Resource: NewDefaultGateway(DefaultURL)}
	state.secrets = map[string]store.Sealed{}
	for _, r := range resources {
		_, name, _ := secretOf(r)
		state.secrets[name] = store.Sealed{}
	}
	p := newPlan(state)
	for i, r := range resources {
		p.put(i, r)
	}
	// Versions from a live controller mean nothing here.
	p.stale = nil
	return p.after.Resources(), p.check(Invalid)
}
