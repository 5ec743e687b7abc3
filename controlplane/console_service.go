package controlplane

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

type consoleService struct{ *Controller }

func (s consoleService) CreateConsoleLink(ctx context.Context, _ *waybillv1.CreateConsoleLinkRequest) (*waybillv1.CreateConsoleLinkResponse, error) {
	path, expires, err := s.console.Link(ctx, visitOf(ctx).credential)
	return &waybillv1.CreateConsoleLinkResponse{Path: path, ExpireTime: timestamppb.New(expires)}, err
}
