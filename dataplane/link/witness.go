package link

import (
	"context"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// Forks returns how many times the log was found not to extend a checkpoint that this replica saw.
func (l *Link) Forks() int64 { return l.witness.Forks() }

func (l *Link) proveExtension(ctx context.Context, request *waybillv1.ProveExtensionRequest) (*waybillv1.ProveExtensionResponse, error) {
	return l.controller.ProveExtension(ctx, request)
}
