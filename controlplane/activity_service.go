package controlplane

import (
	"cmp"
	"context"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/activity"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const defaultMapTime = 100 * time.Millisecond

type activityService struct{ *Controller }

func (s activityService) CountDecisions(ctx context.Context, request *waybillv1.CountDecisionsRequest) (*waybillv1.CountDecisionsResponse, error) {
	filter := request.GetFilter()
	head, run, err := s.page(ctx, filter.GetSince(), filter.GetUntil(), "")
	if err != nil {
		return nil, err
	}
	return activity.Count(ctx, s.log, head, run, filter, s.now())
}

func (s activityService) MapCalls(ctx context.Context, request *waybillv1.MapCallsRequest) (*waybillv1.MapCallsResponse, error) {
	filter := request.GetFilter()
	head, run, err := s.page(ctx, filter.GetSince(), filter.GetUntil(), "")
	if err != nil {
		return nil, err
	}
	return activity.Map(s.log.Receipts(ctx, head, filter, run, ledger.NewestFirst), cmp.Or(request.GetTimeLimit().AsDuration(), defaultMapTime))
}
