package controlplane

import (
	"bytes"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

func (s replicaService) GetTokenFamily(ctx context.Context, request *waybillv1.GetTokenFamilyRequest) (*waybillv1.GetTokenFamilyResponse, error) {
	row, err := s.db.Family(ctx, gatewayOf(ctx), request.GetId())
	if errors.Is(err, store.ErrNotFound) {
		return nil, ledger.ErrNotFound
	} else if err != nil {
		return nil, err
	}
	return &waybillv1.GetTokenFamilyResponse{Family: &waybillv1.TokenFamily{
		Id: row.ID, TokenHash: row.TokenHash, Sealed: row.Sealed, ExpireTime: timestamppb.New(time.Unix(0, row.Expires)),
	}}, nil
}

func (s replicaService) PutTokenFamily(ctx context.Context, request *waybillv1.PutTokenFamilyRequest) (*waybillv1.PutTokenFamilyResponse, error) {
	family, spent := request.GetFamily(), request.GetSpentHash()
	next := store.Family{
		Gateway: gatewayOf(ctx), ID: family.GetId(), TokenHash: family.GetTokenHash(),
		Sealed: family.GetSealed(), Expires: family.GetExpireTime().AsTime().UnixNano(),
	}
	response := new(waybillv1.PutTokenFamilyResponse)
	err := s.db.Write(ctx, func(tx store.Tx) error {
		if err := tx.DeleteFamilies(ctx, s.now().UnixNano()); err != nil {
			return err
		}
		was, err := tx.Family(ctx, next.Gateway, next.ID)
		switch {
		case len(next.TokenHash) == 0:
			response.Stored = true
		case errors.Is(err, store.ErrNotFound):
			response.Stored = len(spent) == 0
		case err != nil:
			return err
		default:
			response.Stored = len(spent) > 0 && bytes.Equal(was.TokenHash, spent) || bytes.Equal(was.TokenHash, next.TokenHash)
		}
		if !response.GetStored() {
			return nil
		}
		return tx.PutFamily(ctx, next)
	})
	return response, err
}

func (s replicaService) RevokeTokenFamily(ctx context.Context, request *waybillv1.RevokeTokenFamilyRequest) (*waybillv1.RevokeTokenFamilyResponse, error) {
	found, err := s.GetTokenFamily(ctx, &waybillv1.GetTokenFamilyRequest{Id: request.GetId()})
	if err != nil {
		return nil, err
	}
	head, err := s.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	// A replica chooses a family's id, so only the log can say whose chain it is.
	filter, kept := &waybillv1.ReceiptFilter{Chain: request.GetId()}, ledger.Run{Start: head.PrunedBefore, Stop: head.Size}
	for entry, err := range s.log.Receipts(ctx, head, filter, kept, ledger.OldestFirst) {
		if err == nil && entry.GetReceipt().GetGateway() == gatewayOf(ctx) {
			err = s.catalog.RevokeReused(ctx, author(ctx), entry.GetReceipt().GetSubject(), request.GetId(), found.GetFamily().GetExpireTime().AsTime())
		}
		return &waybillv1.RevokeTokenFamilyResponse{}, err
	}
	return &waybillv1.RevokeTokenFamilyResponse{}, nil
}
