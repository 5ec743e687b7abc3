package ledger

import (
	"context"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// Changes that follow each other faster than a replica can take them up would have all its
// receipts turned back. So a replica that stays behind is given a respite, in which no
// controller makes a change. Each is as long as the replica has been behind, within these bounds.
const (
	minRespite = 100 * time.Millisecond
	maxRespite = time.Second
)

// A Lag is how long one replica's receipts have all been stale. The zero value is not at all.
type Lag struct{ since, respiteEnd time.Time }

// NoteLag takes in the answer to a replica's batch, and gives it a respite if it needs one.
func (l *Ledger) NoteLag(ctx context.Context, lag *Lag, submissions []*waybillv1.Submission, response *waybillv1.CommitResponse) error {
	behind := false
	for i, ack := range response.GetAcknowledgements() {
		if ack.GetStatus() == stale {
			behind = true
		} else if submissions[i].GetReceipt() != nil {
			*lag = Lag{}
			return nil
		}
	}
	if !behind {
		return nil
	}
	now := time.Now()
	if lag.since.IsZero() {
		lag.since = now
	}
	length := min(now.Sub(lag.since), maxRespite)
	if length < minRespite || now.Before(lag.respiteEnd) {
		return nil
	}
	lag.respiteEnd = now.Add(length)
	return l.writer.Write(ctx, func(tx store.Tx) error { return tx.AddRespite(ctx, now.UnixNano(), lag.respiteEnd.UnixNano()) })
}

// awaitRespite waits out the present respite and no later one, so no replica can hold a change back for long.
func (l *Ledger) awaitRespite(ctx context.Context) error {
	end, err := l.reader.RespiteEnd(ctx)
	if err == nil {
		time.Sleep(min(time.Until(time.Unix(0, end)), maxRespite))
	}
	return err
}
