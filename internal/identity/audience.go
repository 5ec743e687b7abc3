package identity

import (
	"slices"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// AdminAudience is the audience of a JWT that signs in to the admin API.
const AdminAudience = "waybill-admin"

// An audienceRule returns those of a token's signers that it is addressed to, or
// an error if there are none.
//
// The two rules never take the same token. A person hands JWTs for chains to
// agents, and none of those may be able to administer or approve.
type audienceRule func(signers []*provider, t *token) ([]*provider, error)

func forChain(signers []*provider, t *token) ([]*provider, error) {
	if t.isFor([]string{AdminAudience}) {
		return nil, receipt.Refuse(receipt.WrongAudience, "a JWT for %s is only for the admin API", AdminAudience)
	}
	if addressed := where(signers, func(p *provider) bool { return t.isFor(p.GetAudiences()) }); len(addressed) > 0 {
		return addressed, nil
	}
	return nil, receipt.Refuse(receipt.WrongAudience, "the JWT's aud must hold one of the audiences of provider %s: %q", signers[0].GetName(), signers[0].GetAudiences())
}

func forAdmin(signers []*provider, t *token) ([]*provider, error) {
	alsoForChains := func(p *provider) bool {
		return t.isFor(where(p.GetAudiences(), func(audience string) bool { return audience != AdminAudience }))
	}
	if !t.isFor([]string{AdminAudience}) || slices.ContainsFunc(signers, alsoForChains) {
		return nil, receipt.Refuse(receipt.WrongAudience, "the JWT's aud must hold %s, and no audience that begins chains", AdminAudience)
	}
	// Providers that differ only in their audiences settle it by listing this one.
	if listing := where(signers, func(p *provider) bool { return t.isFor(p.GetAudiences()) }); len(listing) > 0 {
		return listing, nil
	}
	return signers, nil
}

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
