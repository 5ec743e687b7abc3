package controlplane

import (
	"context"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
)

const (
	followBatch = 500
	// followPause lets commits gather, so that a follower costs a busy log little.
	followPause = 50 * time.Millisecond
	// followIdle is the longest that a follower goes without a fresh cursor.
	followIdle = 10 * time.Second
)

// A follower is one stream of FollowReceipts.
type follower struct {
	receiptService
	filter *waybillv1.ReceiptFilter
	stream api.ReceiptServiceFollowReceiptsServerStream
	// position is the first that has not been looked at.
	position int64
	lastSent time.Time
}

func (s receiptService) FollowReceipts(ctx context.Context, request *waybillv1.FollowReceiptsRequest, stream api.ReceiptServiceFollowReceiptsServerStream) error {
	f := &follower{receiptService: s, filter: request.GetFilter(), stream: stream}
	if err := f.start(ctx, request.GetCursor()); err != nil {
		return err
	}
	for {
		// Once `until` has passed, only a commit that is under way can still fall before it.
		readHead, wait := s.log.Head, followIdle
		if until := f.filter.GetUntil(); until != nil {
			if wait = min(wait, until.AsTime().Sub(s.now())); wait <= 0 {
				readHead = s.log.Await
			}
		}
		head, err := readHead(ctx)
		if err != nil {
			return err
		}
		if err := f.catchUp(ctx, head); err != nil || wait <= 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		case <-head.Grown():
			time.Sleep(followPause)
		}
	}
}

// start finds where to begin, and tells the caller.
func (f *follower) start(ctx context.Context, token string) error {
	head, run, err := f.page(ctx, f.filter.GetSince(), nil, "")
	if err != nil {
		return err
	}
	switch {
	case token != "":
		var cursor ledger.Cursor
		if err := readPageToken(token, &cursor); err != nil {
			return err
		}
		if err := f.log.CheckCursor(ctx, head, cursor); err != nil {
			return err
		}
		// An age such as "1h" means a later time at each start, and would skip what came while the follower was away.
		if f.position = cursor.Position; f.filter != nil {
			f.filter.Since = nil
		}
	case f.filter.GetSince() != nil:
		f.position = max(run.Start, head.PrunedBefore)
	default:
		f.position = head.Size
	}
	return f.send(ctx, nil)
}

// catchUp sends what head holds beyond the follower's position.
func (f *follower) catchUp(ctx context.Context, head *ledger.Head) error {
	run, err := f.log.Between(ctx, head, f.filter.GetSince(), f.filter.GetUntil())
	if err != nil {
		return err
	}
	for {
		run.Start = max(run.Start, f.position)
		decisions, rest, err := f.decisions(ctx, head, f.log.Receipts(ctx, head, f.filter, run, ledger.OldestFirst), followBatch)
		if err != nil {
			return err
		}
		// This comes after the search, which a pruning may have overtaken.
		if now, err := f.log.Head(ctx); err != nil {
			return err
		} else if err := now.CheckKept(f.position); err != nil {
			return err
		}
		if f.position = max(f.position, run.Stop); rest != nil {
			f.position = rest.GetIndex()
		}
		if len(decisions) == 0 && time.Since(f.lastSent) < followIdle {
			return nil
		}
		if err := f.send(ctx, decisions); err != nil || rest == nil {
			return err
		}
	}
}

func (f *follower) send(ctx context.Context, decisions []*waybillv1.Decision) error {
	cursor, err := f.log.CursorAt(ctx, f.position)
	if err != nil {
		return err
	}
	f.lastSent = time.Now()
	return f.stream.Send(&waybillv1.FollowReceiptsResponse{Decisions: decisions, Cursor: pageToken(cursor)})
}
