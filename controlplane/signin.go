package controlplane

import (
	"context"
	"sync"

	"connectrpc.com/connect"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/revocation"
)

// A directory says who may sign in, and with what roles, at one policy version.
type directory struct {
	version     int64
	providers   *identity.Providers
	bindings    []*waybillv1.RoleBinding
	revocations revocation.Set
}

// directories keeps the newest directory, and the providers' keys from one to the next.
type directories struct {
	keys *identity.KeyCache

	mu     sync.Mutex
	newest *directory
}

// directory returns the one in force. It looks the state up if that is nil.
func (c *Controller) directory(ctx context.Context, state *catalog.State) (_ *directory, err error) {
	if state == nil {
		if state, err = c.catalog.Current(ctx); err != nil {
			return nil, err
		}
	}
	c.directories.mu.Lock()
	defer c.directories.mu.Unlock()
	if newest := c.directories.newest; newest != nil && newest.version >= state.Version {
		return newest, nil
	}
	next := &directory{version: state.Version}
	var providers []identity.Provider
	var revocations []*waybillv1.Revocation
	for _, item := range state.Resources() {
		switch kind := item.GetResource().GetKind().(type) {
		case *waybillv1.Resource_RoleBinding:
			next.bindings = append(next.bindings, kind.RoleBinding)
		case *waybillv1.Resource_Revocation:
			revocations = append(revocations, kind.Revocation)
		case *waybillv1.Resource_IdentityProvider:
			// A tokenFile is a replica's. Read here, it could send the controller's own files to any URL.
			if kind.IdentityProvider.GetTokenFile() == "" {
				providers = append(providers, identity.Provider{Spec: kind.IdentityProvider, Created: item.GetCreated()})
			}
		}
	}
	if next.providers, err = identity.NewProviders(providers, c.directories.keys); err != nil {
		return nil, err
	}
	next.revocations = revocation.NewSet(revocations)
	c.directories.newest = next
	return next, nil
}

// signIn identifies a visit whose credential is a provider's JWT.
func (c *Controller) signIn(ctx context.Context, v *visit, state *catalog.State) error {
	d, err := c.directory(ctx, state)
	if err != nil {
		return err
	}
	principal, err := d.providers.VerifyAdmin(ctx, v.credential, c.now())
	if err != nil {
		if receipt.AsRefusal(err, receipt.InvalidToken).Reason == receipt.ProviderUnavailable {
			return connect.NewError(connect.CodeUnavailable, err)
		}
		return connect.NewError(connect.CodeUnauthenticated, err)
	}
	// Neither a provider's name nor a token's has a slash, so no two authors read alike.
	v.principal, v.author, v.roles = &principal, principal.Provider+"/"+principal.Subject, []role{signedIn}
	if err := d.revocations.CheckPrincipal(principal.Identity, revocation.Now); err != nil {
		return permissionDenied("%w", err)
	}
	for _, binding := range d.bindings {
		if policy.Matches(binding.GetSubject(), &principal) {
			v.roles = append(v.roles, role(binding.GetRole()))
		}
	}
	return nil
}
