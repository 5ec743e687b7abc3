package activity

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// maxCounted is the most entries that a count goes through.
	maxCounted = 4_000_000
	maxPeriods = 40
	// shortestSpan gives a log that has only just begun more than a period or two.
	shortestSpan = 30 * time.Second
	day          = 24 * time.Hour
)

// Count counts the decisions that meet a filter, in the run that its times select.
func Count(ctx context.Context, log *ledger.Ledger, head *ledger.Head, run ledger.Run, filter *waybillv1.ReceiptFilter, now time.Time) (*waybillv1.CountDecisionsResponse, error) {
	response := &waybillv1.CountDecisionsResponse{Coverage: new(waybillv1.Coverage)}
	asked := run.Start
	if run.Start = max(run.Start, run.Stop-maxCounted, head.PrunedBefore); run.Start >= run.Stop {
		return response, nil
	}
	start, err := log.Began(ctx, run)
	if err != nil {
		return nil, err
	}
	stop := now
	if until := filter.GetUntil(); until != nil && until.AsTime().Before(now) {
		stop = until.AsTime()
	}
	if run.Start > asked {
		response.Coverage.CutoffTime = timestamppb.New(start)
	} else if since := filter.GetSince(); since != nil {
		start = since.AsTime()
	} else if stop.Sub(start) < shortestSpan {
		start = stop.Add(-shortestSpan)
	}

	step := stepFor(stop.Sub(start))
	var cuts []time.Time
	for cut := start.Truncate(step).Add(step); cut.Before(stop) && len(cuts) < maxPeriods; cut = cut.Add(step) {
		cuts = append(cuts, cut)
	}
	runs, err := log.Split(ctx, run, cuts)
	if err != nil {
		return nil, err
	}
	allowed, err := countIn(ctx, log, head, runs, filter, receipt.Allow)
	if err != nil {
		return nil, err
	}
	denied, err := countIn(ctx, log, head, runs, filter, receipt.Deny)
	if err != nil {
		return nil, err
	}
	response.Step = durationpb.New(step)
	for i, end := range append(cuts, stop) {
		response.Periods = append(response.Periods, &waybillv1.Period{
			StartTime: timestamppb.New(start), StopTime: timestamppb.New(end), Allowed: allowed[i], Denied: denied[i],
		})
		response.Coverage.Receipts += allowed[i] + denied[i]
		start = end
	}
	return response, nil
}

// stepFor returns the shortest round length of which maxPeriods cover a span.
func stepFor(span time.Duration) time.Duration {
	for _, step := range []time.Duration{
		time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
		time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute,
		time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
	} {
		if span <= step*maxPeriods {
			return step
		}
	}
	return (span/maxPeriods/day + 1) * day
}

// countIn counts the decisions with one outcome in each of some adjoining runs.
func countIn(ctx context.Context, log *ledger.Ledger, head *ledger.Head, runs []ledger.Run, filter *waybillv1.ReceiptFilter, outcome string) ([]int64, error) {
	counts := make([]int64, len(runs))
	narrowed := &waybillv1.ReceiptFilter{Outcome: outcome}
	if proto.Merge(narrowed, filter); narrowed.GetOutcome() != outcome {
		return counts, nil
	}
	i := 0
	for position, err := range log.Positions(ctx, head, narrowed, ledger.Run{Start: runs[0].Start, Stop: runs[len(runs)-1].Stop}) {
		if err != nil {
			return nil, err
		}
		for position >= runs[i].Stop {
			i++
		}
		counts[i]++
	}
	return counts, nil
}
