package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/store"
)

// A Run is the entries at [Start, Stop).
type Run struct{ Start, Stop int64 }

// Between returns the run that was committed from since and before until. Either may be nil.
func (l *Ledger) Between(ctx context.Context, head *Head, since, until *timestamppb.Timestamp) (run Run, err error) {
	run.Stop = head.Size
	if until != nil {
		if run.Stop, err = l.firstAt(ctx, run, until.AsTime()); err != nil {
			return Run{}, err
		}
	}
	if since != nil {
		run.Start, err = l.firstAt(ctx, run, since.AsTime())
	}
	return run, err
}

// firstAt returns the first position in a run that was committed at or after a time,
// or the run's end. Commit times never go back, so it needs no index.
func (l *Ledger) firstAt(ctx context.Context, run Run, at time.Time) (int64, error) {
	for run.Start < run.Stop {
		middle := run.Start + (run.Stop-run.Start)/2
		committed, err := l.timeOf(ctx, middle)
		if err != nil {
			return 0, err
		}
		if committed.Before(at) {
			run.Start = middle + 1
		} else {
			run.Stop = middle
		}
	}
	return run.Start, nil
}

// timeOf returns the commit time of the entry at a position, pruned or not.
func (l *Ledger) timeOf(ctx context.Context, position int64) (time.Time, error) {
	commit, err := l.reader.CommitOf(ctx, position)
	if errors.Is(err, store.ErrNotFound) {
		err = ErrDamaged
	}
	return time.Unix(0, commit.Time), err
}

// Began returns when the first entry of a run, which must have one, was committed.
func (l *Ledger) Began(ctx context.Context, run Run) (time.Time, error) {
	return l.timeOf(ctx, run.Start)
}

// Split cuts a run at each of some rising times, into one run more than there are times.
func (l *Ledger) Split(ctx context.Context, run Run, times []time.Time) ([]Run, error) {
	if len(times) == 0 {
		return []Run{run}, nil
	}
	middle := len(times) / 2
	cut, err := l.firstAt(ctx, run, times[middle])
	if err != nil {
		return nil, err
	}
	earlier, err := l.Split(ctx, Run{run.Start, cut}, times[:middle])
	if err != nil {
		return nil, err
	}
	later, err := l.Split(ctx, Run{cut, run.Stop}, times[middle+1:])
	return slices.Concat(earlier, later), err
}
