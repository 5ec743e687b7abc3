package controlplane

import (
	"context"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
)

// maxClockSkew is how far ahead of the controller's clock an admin's may be.
const maxClockSkew = time.Minute

type logService struct{ *Controller }

func (s logService) ListChanges(ctx context.Context, request *waybillv1.ListChangesRequest) (*waybillv1.ListChangesResponse, error) {
	_, run, err := s.page(ctx, request.GetSince(), request.GetUntil(), request.GetPageToken())
	if err != nil {
		return nil, err
	}
	size := pageSize(request.GetPageSize())
	entries, err := s.log.Changes(ctx, run, size+1)
	if len(entries) > size {
		return &waybillv1.ListChangesResponse{Entries: entries[:size], NextPageToken: pageToken(entries[size].GetIndex() + 1)}, nil
	}
	return &waybillv1.ListChangesResponse{Entries: entries}, err
}

func (s logService) ReadLog(ctx context.Context, request *waybillv1.ReadLogRequest, stream api.LogServiceReadLogServerStream) error {
	head, run, err := s.page(ctx, request.GetSince(), request.GetUntil(), "")
	if err != nil {
		return err
	}
	if request.GetCheckIndex() {
		return s.log.ExportChecked(ctx, head, run, stream.Send)
	}
	return s.log.Export(ctx, head, run, stream.Send)
}

func (s logService) ProveConsistency(ctx context.Context, request *waybillv1.ProveConsistencyRequest) (*waybillv1.ProveConsistencyResponse, error) {
	head, err := s.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	proof, err := s.log.ProveConsistency(ctx, head, request.GetOldSize(), request.GetNewSize())
	return &waybillv1.ProveConsistencyResponse{Proof: proof}, err
}

func (s logService) PruneLog(ctx context.Context, request *waybillv1.PruneLogRequest) (*waybillv1.PruneLogResponse, error) {
	if request.GetBefore().AsTime().After(s.now().Add(maxClockSkew)) {
		return nil, invalidArgument("before: must not be in the future")
	}
	return s.log.Prune(ctx, author(ctx), request.GetBefore(), request.GetConfirm())
}
