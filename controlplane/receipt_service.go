package controlplane

import (
	"context"
	"iter"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

type receiptService struct{ *Controller }

func (s receiptService) ListReceipts(ctx context.Context, request *waybillv1.ListReceiptsRequest) (*waybillv1.ListReceiptsResponse, error) {
	filter := request.GetFilter()
	head, run, err := s.page(ctx, filter.GetSince(), filter.GetUntil(), request.GetPageToken())
	if err != nil {
		return nil, err
	}
	response := new(waybillv1.ListReceiptsResponse)
	var rest *ledger.Entry
	response.Decisions, rest, err = s.decisions(ctx, head, s.log.Receipts(ctx, head, filter, run, ledger.NewestFirst), pageSize(request.GetPageSize()))
	if rest != nil {
		response.NextPageToken = pageToken(rest.GetIndex() + 1)
	}
	return response, err
}

// decisions returns up to limit receipts with their results, and the next receipt if there is one.
func (s receiptService) decisions(ctx context.Context, head *ledger.Head, receipts iter.Seq2[*ledger.Entry, error], limit int) ([]*waybillv1.Decision, *ledger.Entry, error) {
	var decisions []*waybillv1.Decision
	for entry, err := range receipts {
		if err != nil || len(decisions) == limit {
			return decisions, entry, err
		}
		decision, err := s.log.Decision(ctx, head, entry)
		if err != nil {
			return nil, nil, err
		}
		decisions = append(decisions, decision)
	}
	return decisions, nil, nil
}

func (s receiptService) TraceReceipt(ctx context.Context, request *waybillv1.TraceReceiptRequest) (*waybillv1.TraceReceiptResponse, error) {
	head, entry, err := s.receipt(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	return s.log.Trace(ctx, head, entry)
}

// receipt returns the receipt that has an id, and the head that it was found under.
func (c *Controller) receipt(ctx context.Context, id string) (*ledger.Head, *ledger.Entry, error) {
	head, err := c.log.Head(ctx)
	if err != nil {
		return nil, nil, err
	}
	entry, err := c.log.Receipt(ctx, head, id)
	return head, entry, err
}

func (s receiptService) GetReceipt(ctx context.Context, request *waybillv1.GetReceiptRequest) (*waybillv1.GetReceiptResponse, error) {
	head, entry, err := s.receipt(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	response := new(waybillv1.GetReceiptResponse)
	if response.Decision, err = s.log.Decision(ctx, head, entry); err != nil {
		return nil, err
	}
	if response.Proof, err = s.log.Prove(ctx, head, entry); err != nil {
		return nil, err
	}
	response.Attributes, err = entry.DecodeAttributes()
	return response, err
}

func (s receiptService) GetCheckpoint(ctx context.Context, _ *waybillv1.GetCheckpointRequest) (*waybillv1.GetCheckpointResponse, error) {
	head, err := s.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	return &waybillv1.GetCheckpointResponse{Checkpoint: head.Checkpoint, LogKey: s.log.Key()}, nil
}
