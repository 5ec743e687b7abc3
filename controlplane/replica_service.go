package controlplane

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
)

// heartbeat is the longest that a stream of snapshots stays silent.
const heartbeat = time.Second

type replicaService struct{ *Controller }

func (s replicaService) WatchSnapshots(ctx context.Context, request *waybillv1.WatchSnapshotsRequest, stream api.ReplicaServiceWatchSnapshotsServerStream) error {
	gateway := gatewayOf(ctx)
	s.logger.Debug("replica connected", "gateway", gateway, "replica", request.GetReplica())
	see, err := s.roster.join(ctx, request)
	if err != nil {
		return err
	}
	s.metrics.replicaStreams.Inc()
	defer s.metrics.replicaStreams.Dec()
	for sent := new(catalog.State); ; {
		// The head is read first, so that no change falls between the state and the wait.
		head, err := s.log.Head(ctx)
		if err != nil {
			return err
		}
		state, err := s.catalog.Current(ctx)
		if err != nil {
			return err
		}
		if err := s.recheck(ctx); err != nil {
			return err
		}
		update, err := s.catalog.Update(gateway, sent, state)
		if err != nil {
			return err
		}
		see()
		update.LogFault = s.health.fault()
		if err := stream.Send(update); err != nil {
			return err
		}
		sent = state
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-head.Amended():
		case <-time.After(heartbeat):
		}
	}
}

func (s replicaService) Confirm(ctx context.Context, request *waybillv1.ConfirmRequest) (*waybillv1.ConfirmResponse, error) {
	s.roster.confirm(ctx, request)
	return &waybillv1.ConfirmResponse{}, nil
}

func (s replicaService) Commit(ctx context.Context, stream api.ReplicaServiceCommitServerStream) error {
	gateway := gatewayOf(ctx)
	for lag := new(ledger.Lag); ; {
		request, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.recheck(ctx); err != nil {
			return err
		}
		begun := time.Now()
		response, err := s.log.Submit(ctx, gateway, request.GetSubmissions())
		if err != nil {
			return err
		}
		s.metrics.countBatch(len(request.GetSubmissions()), begun)
		if err := stream.Send(response); err != nil {
			return err
		}
		if err := s.log.NoteLag(ctx, lag, request.GetSubmissions(), response); err != nil {
			return err
		}
	}
}

func (s replicaService) LookUpOwners(ctx context.Context, request *waybillv1.LookUpOwnersRequest) (*waybillv1.LookUpOwnersResponse, error) {
	return s.log.Holders(ctx, gatewayOf(ctx), request.GetOwnerships()...)
}

func (s replicaService) GetTaskOrigin(ctx context.Context, request *waybillv1.GetTaskOriginRequest) (*waybillv1.GetTaskOriginResponse, error) {
	origin, err := s.log.TaskOrigin(ctx, gatewayOf(ctx), request.GetTaskId(), request.GetOwnership())
	if err != nil {
		return nil, err
	}
	return &waybillv1.GetTaskOriginResponse{Receipt: origin}, nil
}

func (s replicaService) GetAttributes(ctx context.Context, request *waybillv1.GetAttributesRequest) (*waybillv1.GetAttributesResponse, error) {
	_, entry, err := s.receipt(ctx, request.GetReceiptId())
	if err != nil {
		return nil, err
	}
	if entry.GetReceipt().GetGateway() != gatewayOf(ctx) || len(entry.Attributes) == 0 {
		return nil, ledger.ErrNotFound
	}
	return &waybillv1.GetAttributesResponse{Attributes: entry.Attributes}, nil
}

func (s replicaService) LookUpRequests(ctx context.Context, request *waybillv1.LookUpRequestsRequest) (*waybillv1.LookUpRequestsResponse, error) {
	found, err := s.log.Requests(ctx, gatewayOf(ctx), request)
	if err == nil {
		found.RequestPages = s.console.RequestPages()
	}
	return found, err
}

func (s replicaService) ProveExtension(ctx context.Context, request *waybillv1.ProveExtensionRequest) (*waybillv1.ProveExtensionResponse, error) {
	return s.log.ProveExtension(ctx, request.GetSizes())
}
