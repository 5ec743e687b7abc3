package ledger

import (
	"context"
	"fmt"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// History returns the changes that lead from one policy version to a later one, oldest
// first. Each names the version before it, so none can be missing or out of place.
func (l *Ledger) History(ctx context.Context, from, to int64) ([]*waybillv1.Change, error) {
	rows, err := l.reader.ChangesBetween(ctx, from, to)
	if err != nil {
		return nil, err
	}
	changes := make([]*waybillv1.Change, 0, len(rows))
	for _, row := range rows {
		entry, err := l.decode(row)
		if err != nil {
			return nil, err
		}
		if change := entry.GetChange(); receipt.VersionBefore(change) == from {
			changes, from = append(changes, change), change.GetVersion()
		}
	}
	if from != to {
		return nil, fmt.Errorf("%w: the change after version %d is missing", ErrDamaged, from)
	}
	return changes, nil
}
