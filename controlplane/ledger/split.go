package ledger

import (
	"context"
	"slices"
	"time"
)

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
