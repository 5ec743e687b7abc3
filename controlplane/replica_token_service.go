package controlplane

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

type replicaTokenService struct{ *Controller }

func (s replicaTokenService) CreateReplicaToken(ctx context.Context, request *waybillv1.CreateReplicaTokenRequest) (*waybillv1.CreateReplicaTokenResponse, error) {
	text := newToken()
	token := store.Token{Hash: receipt.Hash(text), Name: request.GetName(), Role: string(replica), Gateway: request.GetGateway()}
	version, err := s.catalog.CreateReplicaToken(ctx, author(ctx), token)
	if err != nil {
		return nil, err
	}
	return &waybillv1.CreateReplicaTokenResponse{Version: version, Token: text}, nil
}

func (s replicaTokenService) ListReplicaTokens(ctx context.Context, request *waybillv1.ListReplicaTokensRequest) (*waybillv1.ListReplicaTokensResponse, error) {
	tokens, err := s.catalog.ReplicaTokens(ctx, request.GetGateway())
	response := new(waybillv1.ListReplicaTokensResponse)
	for _, token := range tokens {
		response.Tokens = append(response.Tokens, &waybillv1.ReplicaTokenInfo{
			Name: token.Name, Gateway: token.Gateway, Author: token.Author, CreateTime: timestamppb.New(time.Unix(0, token.Created)),
		})
	}
	return response, err
}

func (s replicaTokenService) RevokeReplicaToken(ctx context.Context, request *waybillv1.RevokeReplicaTokenRequest) (*waybillv1.RevokeReplicaTokenResponse, error) {
	version, err := s.catalog.RevokeReplicaToken(ctx, author(ctx), request.GetName())
	return &waybillv1.RevokeReplicaTokenResponse{Version: version}, err
}
