package controlplane

import (
	"context"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

func (s replicaService) ProveExtension(ctx context.Context, request *waybillv1.ProveExtensionRequest) (*waybillv1.ProveExtensionResponse, error) {
	return s.log.ProveExtension(ctx, request.GetSizes())
}
