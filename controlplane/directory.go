package controlplane

import (
	"context"
	"errors"
	"sync"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/signin"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/oidc"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/revocation"
)

// A directory says who may sign in, and with what roles, at one policy version.
type directory struct {
	version     int64
	providers   *identity.Providers
	login       *oidc.RelyingParty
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
	secrets, err := c.catalog.LoginSecrets(state)
	if err != nil {
		return nil, err
	}
	next.login, next.revocations = oidc.New(next.providers, secrets), revocation.NewSet(revocations)
	c.directories.newest = next
	return next, nil
}

// signIn identifies a visit whose credential is a provider's JWT, or the token of a sign-in.
func (c *Controller) signIn(ctx context.Context, v *visit, state *catalog.State) error {
	d, err := c.directory(ctx, state)
	if err != nil {
		return err
	}
	principal, began, err := c.identify(ctx, v, d)
	if refusal, ok := errors.AsType[*receipt.Refusal](err); ok {
		if refusal.Reason == receipt.ProviderUnavailable {
			return connect.NewError(connect.CodeUnavailable, err.Error()).WithCause(err)
		}
		return connect.NewError(connect.CodeUnauthenticated, err.Error()).WithCause(err)
	} else if err != nil {
		return err
	}
	v.principal, v.author, v.roles = &principal, signin.Author(principal), []role{signedIn}
	if err := d.revocations.CheckPrincipal(principal.Identity, revocation.Now); err != nil {
		return permissionDenied("%v", err)
	}
	if d.revocations.CheckPrincipal(principal.Identity, began) != nil {
		return connect.NewError(connect.CodeUnauthenticated, "a revocation has ended the sign-in; sign in again")
	}
	for _, binding := range d.bindings {
		if policy.Matches(binding.GetSubject(), &principal) {
			v.roles = append(v.roles, role(binding.GetRole()))
		}
	}
	return nil
}

// identify returns whose a visit's credential is, and the policy version at which it was issued.
func (c *Controller) identify(ctx context.Context, v *visit, d *directory) (_ chain.Principal, began int64, _ error) {
	if !signin.IsToken(v.credential) {
		principal, err := d.providers.VerifyAdmin(ctx, v.credential, c.now())
		return principal, revocation.Now, err
	}
	session, err := c.desk.Session(ctx, v.credential)
	if err != nil {
		return chain.Principal{}, 0, err
	}
	v.sessionEnd = session.Expires
	principal, err := d.providers.Readmit(session.Principal)
	return principal, session.Version, err
}
