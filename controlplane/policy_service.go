package controlplane

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/activity"
	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/replay"
)

// progressEvery is how often a replay sends its totals.
const progressEvery = time.Second

type policyService struct {
	*Controller
	// lastLive is the live configuration as last compiled. Its policies are reused.
	lastLive atomic.Pointer[replay.Config]
}

func newPolicyService(c *Controller) *policyService {
	s := &policyService{Controller: c}
	s.lastLive.Store(new(replay.Config))
	return s
}

func (s *policyService) compile(state *catalog.State) (*replay.Config, error) {
	return s.lastLive.Load().Next(state.Resources())
}

func (s *policyService) configAt(ctx context.Context, version int64) (*replay.Config, error) {
	state, err := s.catalog.At(ctx, version)
	if err != nil {
		return nil, err
	}
	return s.compile(state)
}

// configs returns the live configuration, and what a proposal, if any, would make of it.
func (s *policyService) configs(ctx context.Context, proposal *waybillv1.Proposal) (live, proposed *replay.Config, err error) {
	state, err := s.catalog.Current(ctx)
	if err != nil {
		return nil, nil, err
	}
	if live, err = s.compile(state); err != nil {
		return nil, nil, err
	}
	if s.lastLive.Store(live); proposal == nil {
		return live, live, nil
	}
	if state, err = state.With(proposal); err != nil {
		return nil, nil, err
	}
	proposed, err = s.compile(state)
	return live, proposed, err
}

func (s *policyService) ExplainReceipt(ctx context.Context, request *waybillv1.ExplainReceiptRequest) (*waybillv1.ExplainReceiptResponse, error) {
	head, entry, err := s.receipt(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	recorded, err := s.recorded(ctx, head, entry)
	if err != nil {
		return nil, err
	}
	config, err := s.configAt(ctx, entry.GetReceipt().GetPolicyVersion())
	if err != nil {
		return nil, err
	}
	decision, err := s.log.Decision(ctx, head, entry)
	return &waybillv1.ExplainReceiptResponse{Decision: decision, Attributes: recorded.Attributes, Explanation: config.Explain(recorded)}, err
}

// recorded gathers what deciding a receipt again takes. Its parent may have been pruned.
func (s *policyService) recorded(ctx context.Context, head *ledger.Head, entry *ledger.Entry) (recorded replay.Recorded, err error) {
	recorded.Receipt = entry.GetReceipt()
	if recorded.Attributes, err = entry.DecodeAttributes(); err != nil || !replay.NeedsParent(recorded.Receipt) {
		return recorded, err
	}
	parent, err := s.log.Receipt(ctx, head, recorded.Receipt.GetParentId())
	if errors.Is(err, ledger.ErrNotFound) {
		return recorded, nil
	} else if err == nil {
		recorded.ParentAttributes, err = parent.DecodeAttributes()
	}
	return recorded, err
}

func (s *policyService) ReplayReceipts(ctx context.Context, request *waybillv1.ReplayReceiptsRequest, stream api.PolicyServiceReplayReceiptsServerStream) error {
	live, proposed, err := s.configs(ctx, request.GetProposal())
	if err != nil {
		return err
	}
	filter := request.GetFilter()
	head, run, err := s.page(ctx, filter.GetSince(), filter.GetUntil(), "")
	if err != nil {
		return err
	}
	comparison := replay.NewComparison(live, proposed, func(version int64) (*replay.Config, error) { return s.configAt(ctx, version) })
	lastSent := time.Now()
	receipts := s.log.Receipts(ctx, head, filter, run, ledger.NewestFirst)
	var coverage *waybillv1.Coverage
	if limit := request.GetTimeLimit(); limit != nil {
		receipts, coverage = activity.Within(limit.AsDuration(), receipts)
	}
	for entry, err := range receipts {
		if err != nil {
			return err
		}
		attributes, err := entry.DecodeAttributes()
		if err != nil {
			return err
		}
		if err := comparison.Add(entry.GetReceipt(), attributes); err != nil {
			return err
		}
		if time.Since(lastSent) >= progressEvery {
			if err := stream.Send(comparison.Totals()); err != nil {
				return err
			}
			lastSent = time.Now()
		}
	}
	report := comparison.Report()
	report.Coverage = coverage
	return stream.Send(report)
}

func (s *policyService) CheckCalls(ctx context.Context, request *waybillv1.CheckCallsRequest) (*waybillv1.CheckCallsResponse, error) {
	_, config, err := s.configs(ctx, request.GetProposal())
	if err != nil {
		return nil, err
	}
	response := new(waybillv1.CheckCallsResponse)
	for i, call := range request.GetCalls() {
		explanation, err := config.Check(call, s.now())
		if err != nil {
			return nil, invalidArgument("calls[%d]: %v", i, err)
		}
		response.Explanations = append(response.Explanations, explanation)
	}
	return response, nil
}
