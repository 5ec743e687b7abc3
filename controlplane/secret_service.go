package controlplane

import (
	"context"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

type secretService struct{ *Controller }

func (s secretService) SetSecret(ctx context.Context, request *waybillv1.SetSecretRequest) (*waybillv1.SetSecretResponse, error) {
	version, err := s.catalog.SetSecret(ctx, author(ctx), request.GetName(), request.GetValue())
	return &waybillv1.SetSecretResponse{Version: version}, err
}

func (s secretService) ListSecrets(ctx context.Context, _ *waybillv1.ListSecretsRequest) (*waybillv1.ListSecretsResponse, error) {
	state, err := s.catalog.Current(ctx)
	if err != nil {
		return nil, err
	}
	return &waybillv1.ListSecretsResponse{Secrets: state.Secrets()}, nil
}

func (s secretService) DeleteSecret(ctx context.Context, request *waybillv1.DeleteSecretRequest) (*waybillv1.DeleteSecretResponse, error) {
	version, err := s.catalog.DeleteSecret(ctx, author(ctx), request.GetName())
	return &waybillv1.DeleteSecretResponse{Version: version}, err
}
