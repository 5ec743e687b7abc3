package link

import (
	"context"

	"connectrpc.com/connect"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// Family returns a sign-in's token family, or nil if the controller has none.
func (l *Link) Family(ctx context.Context, id string) (*waybillv1.TokenFamily, error) {
	response, err := ask(ctx, l, l.controller.GetTokenFamily, &waybillv1.GetTokenFamilyRequest{Id: id})
	if err != nil && connect.CodeOf(err) != connect.CodeNotFound {
		return nil, ErrUnavailable
	}
	return response.GetFamily(), nil
}

// PutFamily stores a family in place of the one whose token has spentHash, and
// reports whether it was the first to.
func (l *Link) PutFamily(ctx context.Context, family *waybillv1.TokenFamily, spentHash []byte) (bool, error) {
	response, err := ask(ctx, l, l.controller.PutTokenFamily, &waybillv1.PutTokenFamilyRequest{Family: family, SpentHash: spentHash})
	if err != nil {
		return false, ErrUnavailable
	}
	return response.GetStored(), nil
}

// RevokeFamily revokes a sign-in's chain, and so every token that came of it.
func (l *Link) RevokeFamily(ctx context.Context, id string) error {
	_, err := ask(ctx, l, l.controller.RevokeTokenFamily, &waybillv1.RevokeTokenFamilyRequest{Id: id})
	if err != nil && connect.CodeOf(err) != connect.CodeNotFound {
		return ErrUnavailable
	}
	return nil
}
