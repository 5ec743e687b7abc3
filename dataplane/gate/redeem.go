package gate

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A Redemption is a client's part of a Grant: a code or a refresh token, to be spent.
type Redemption struct {
	ClientID                    string
	Code, Verifier, RedirectURI string
	RefreshToken                string
}

// A redemption is decided in two parts, because settle may run a judge again. spend
// does once what cannot be repeated, and the judge records how that went.
type redemption struct {
	*Redemption
	family
	grant *Grant
	kind  ticketKind
	// presented is the ticket that the client sent, and next is the one after it.
	presented, next string
	// joined is set if another request spent the ticket for both.
	joined bool
}

// Redeem spends a code or a refresh token for a gateway token and the next refresh
// token, and commits the receipt.
func (g *Gate) Redeem(ctx context.Context, grant *Grant, asked *Redemption) (Issued, error) {
	current, err := g.Current()
	if err != nil {
		return Issued{}, err
	}
	r := redemption{Redemption: asked, family: family{link: g.link, tokens: current.Tokens}, grant: grant}
	operation := receipt.BeginChain
	if r.kind, r.presented = authorizationCode, r.Code; r.RefreshToken != "" {
		operation, r.kind, r.presented = receipt.RefreshToken, refreshToken, r.RefreshToken
	}
	failure := r.spend(ctx, g.newDocket(current))

	var signed token.Signed
	d, err := g.settle(func(d *docket) error {
		d.describeGrant(grant, r.presented)
		if d.receipt.Operation = operation; r.signIn == nil {
			return failure
		}
		resources, err := r.admit(d)
		if err = cmp.Or(failure, err, d.snapshot.CheckStanding(current.Version)); err == nil {
			signed, err = d.snapshot.Tokens.SignGateway(d.party.chain, resources, d.now)
		}
		return err
	})
	if err != nil {
		if failure == nil && !r.joined {
			// Nothing was issued, so a second try must not count as reuse.
			_, _ = r.put(ctx, r.next, r.presented)
		}
		return Issued{}, err
	}
	issued := g.issued(d, signed)
	// Without its provider's, the person could not be checked again.
	if r.signIn.ProviderToken != "" {
		issued.RefreshToken = r.next
	}
	return issued, nil
}

// spend uses a docket that is never recorded.
func (r *redemption) spend(ctx context.Context, d *docket) error {
	t, err := openTicket(r.tokens, r.kind, r.presented)
	if err == nil {
		err = r.load(ctx, t.Family)
	}
	// Someone who has only seen a code must not be able to end the sign-in with it.
	if err == nil {
		err = r.checkHolder(d)
	}
	switch {
	case err != nil:
		return err
	case len(r.goodHash) == 0:
		return errSignInEnded
	case !r.isNewest(r.presented) && !r.isRenewing():
		return r.reused(ctx)
	}
	if _, err := r.admit(d); err != nil {
		return err
	}
	if d.now.Unix() >= t.Expiry {
		return receipt.Refuse(receipt.TokenExpired, "the %s has expired; sign in again", r.kind.name)
	}
	if r.kind == refreshToken {
		return r.renew(ctx, d)
	}
	if err := d.checkRedirect(ctx, r.signIn); err != nil {
		return err
	}
	return r.spendCode(ctx)
}

func (r *redemption) checkHolder(d *docket) error {
	switch s := r.signIn; {
	case !d.snapshot.Clients.Has(r.ClientID):
		return receipt.Refuse(receipt.UnknownClient, "no Client of this gateway has this client_id")
	case r.ClientID != s.ClientID:
		return receipt.Refuse(receipt.WrongActor, "the %s was issued to another client_id", r.kind.name)
	case r.kind == refreshToken:
		return nil
	case oauth2.S256ChallengeFromVerifier(r.Verifier) != s.Challenge:
		return receipt.Refuse(receipt.InvalidToken, "the code_verifier does not match the code_challenge")
	case r.RedirectURI != "" && r.RedirectURI != s.RedirectURI: // OAuth 2.1 lets it be left out
		return receipt.Refuse(receipt.InvalidToken, "the redirect_uri is not the one that the code was sent to")
	}
	return nil
}

// admit checks the sign-in, and returns the resources to limit the new token to:
// those asked for, which may not go beyond the consent.
func (r *redemption) admit(d *docket) ([]string, error) {
	if err := d.admitSignIn(r.signIn); err != nil {
		return nil, err
	}
	consented := r.signIn.Resources
	asked, err := d.resources(r.grant.Resources)
	if len(asked) == 0 {
		return consented, err
	}
	for _, resource := range asked {
		if len(consented) > 0 && !slices.Contains(consented, resource) {
			return nil, receipt.Refuse(receipt.UnknownTarget, "the person did not allow %s; sign in for it", resource)
		}
	}
	return asked, nil
}

func (r *redemption) spendCode(ctx context.Context) (err error) {
	if r.next, err = r.mint(refreshToken, r.signIn.Chain.End); err != nil {
		return err
	}
	first, err := r.put(ctx, r.presented, r.next)
	if err == nil && !first {
		return r.reused(ctx)
	}
	return err
}

// reused ends the family and the tokens that it issued, since nothing tells a thief from
// the client (RFC 9700 section 4.14.2).
func (r *redemption) reused(ctx context.Context) error {
	ended := "ended"
	if r.link.RevokeFamily(ctx, r.signIn.Chain.ID) != nil {
		ended = "ended, though its chain could not be revoked" // A thief must not go on refreshing.
	}
	return r.end(ctx, receipt.Refuse(receipt.TokenReused, "the %s was already used, so the sign-in is %s; sign in again", r.kind.name, ended))
}
