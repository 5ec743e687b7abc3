package gate

import (
	"bytes"
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/dataplane/link"
	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A ticketKind is a kind of single-use credential. Neither opens as the other.
type ticketKind struct{ name, prefix string }

var (
	authorizationCode = ticketKind{"code", "wbc_"}
	refreshToken      = ticketKind{"refresh token", "wbr_"}
)

// A ticket is what a code or a refresh token says. It is sealed, so whoever presents
// one that is not its family's newest has held a real one.
type ticket struct {
	Family string `json:"f"`
	Expiry int64  `json:"e"`
}

func openTicket(tokens *token.Issuer, kind ticketKind, text string) (t ticket, err error) {
	if sealed, ok := strings.CutPrefix(stem(text), kind.prefix); !ok || !tokens.Unseal(kind.name, sealed, &t) {
		return t, receipt.Refuse(receipt.InvalidToken, "this is not a %s of this gateway; sign in again", kind.name)
	}
	return t, nil
}

// stem returns the sealed part of a ticket, which a family's refresh tokens share.
func stem(text string) string {
	sealed, _, _ := strings.Cut(text, ".")
	return sealed
}

// A family is a sign-in and its tickets. The controller keeps the hash of the one
// that is good, which is what makes each single-use across replicas.
type family struct {
	link   *link.Link
	tokens *token.Issuer
	// signIn is nil until it is known.
	signIn *SignIn
	// goodHash is as load found it, and empty if the family has ended.
	goodHash []byte
}

var errSignInEnded = receipt.Refuse(receipt.ChainEnded, "the sign-in has ended; sign in again")

func familyPurpose(id string) string { return "family " + id }

func (f *family) load(ctx context.Context, id string) error {
	stored, err := f.link.Family(ctx, id)
	if err != nil {
		return err
	}
	s := new(SignIn)
	if !f.tokens.Unseal(familyPurpose(id), stored.GetSealed(), s) {
		return errSignInEnded
	}
	f.signIn, f.goodHash = s, stored.GetTokenHash()
	return nil
}

func (f *family) isNewest(text string) bool { return bytes.Equal(f.goodHash, receipt.Hash(text)) }

func (f *family) mint(kind ticketKind, expiry time.Time) (string, error) {
	sealed, err := f.tokens.Seal(kind.name, ticket{f.signIn.Chain.ID, expiry.Unix()})
	return kind.prefix + sealed, err
}

// put makes next the good ticket, and reports whether spent still was. A new family has no spent.
func (f *family) put(ctx context.Context, spent, next string) (bool, error) {
	c := f.signIn.Chain
	sealed, err := f.tokens.Seal(familyPurpose(c.ID), f.signIn)
	if err != nil {
		return false, err
	}
	stored := &waybillv1.TokenFamily{Id: c.ID, TokenHash: receipt.Hash(next), Sealed: sealed, ExpireTime: timestamppb.New(c.End)}
	return f.link.PutFamily(ctx, stored, receipt.Hash(spent))
}

// end leaves the family with no good ticket, and returns why unless that fails. Who
// signed in is kept, for the receipts of later tries.
func (f *family) end(ctx context.Context, why error) error {
	f.signIn.ProviderToken = ""
	if _, err := f.put(ctx, "", ""); err != nil {
		return err
	}
	return why
}
