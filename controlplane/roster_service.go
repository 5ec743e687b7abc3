package controlplane

import (
	"context"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

type rosterService struct{ *Controller }

func (s rosterService) ListReplicas(ctx context.Context, _ *waybillv1.ListReplicasRequest) (*waybillv1.ListReplicasResponse, error) {
	_ = s.roster.flush(ctx)
	replicas, err := s.roster.list(ctx)
	if err != nil {
		return nil, err
	}
	head, err := s.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	return &waybillv1.ListReplicasResponse{Replicas: replicas, PolicyVersion: head.Version}, nil
}
