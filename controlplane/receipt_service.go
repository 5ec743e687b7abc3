package controlplane

import (
	"context"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

type receiptService struct{ *Controller }

func (s receiptService) ListReceipts(ctx context.Context, request *waybillv1.ListReceiptsRequest) (*waybillv1.ListReceiptsResponse, error) {
	head, err := s.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	stop := head.Size
	if err := readPageToken(request.GetPageToken(), &stop); err != nil {
		return nil, err
	}
	response := new(waybillv1.ListReceiptsResponse)
	for entry, err := range s.log.Receipts(ctx, min(stop, head.Size)) {
		if err != nil {
			return nil, err
		}
		if len(response.GetDecisions()) == pageSize(request.GetPageSize()) {
			response.NextPageToken = pageToken(entry.GetIndex() + 1)
			break
		}
		decision, err := s.log.Decision(ctx, head, entry)
		if err != nil {
			return nil, err
		}
		response.Decisions = append(response.Decisions, decision)
	}
	return response, nil
}

func (s receiptService) GetReceipt(ctx context.Context, request *waybillv1.GetReceiptRequest) (*waybillv1.GetReceiptResponse, error) {
	head, err := s.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	entry, err := s.log.Receipt(ctx, head, request.GetId())
	if err != nil {
		return nil, err
	}
	response := new(waybillv1.GetReceiptResponse)
	if response.Decision, err = s.log.Decision(ctx, head, entry); err != nil {
		return nil, err
	}
	if response.Proof, err = s.log.Prove(ctx, head, entry); err != nil || len(entry.Attributes) == 0 {
		return response, err
	}
	response.Attributes = new(waybillv1.Attributes)
	return response, proto.Unmarshal(entry.Attributes, response.GetAttributes())
}

func (s receiptService) GetCheckpoint(ctx context.Context, _ *waybillv1.GetCheckpointRequest) (*waybillv1.GetCheckpointResponse, error) {
	head, err := s.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	return &waybillv1.GetCheckpointResponse{Checkpoint: head.Checkpoint, LogKey: s.log.Key()}, nil
}
