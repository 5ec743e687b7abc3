package store

import (
	"context"
	"errors"
)

// MarkChange notes that the entry at a position made a policy version.
func (tx Tx) MarkChange(ctx context.Context, position, version int64) error {
	return tx.exec(ctx, `INSERT INTO changes (position, version) VALUES ($1, $2)`, position, version)
}

// MarkKept notes that the entry at a position, a refused call or an answer, is never pruned.
func (tx Tx) MarkKept(ctx context.Context, position int64) error {
	return tx.exec(ctx, `INSERT INTO changes (position) VALUES ($1)`, position)
}

// A Pruning is the entry at Position, which lets those before Before be deleted.
type Pruning struct{ Position, Before int64 }

func (p *Pruning) fields() []any { return []any{&p.Position, &p.Before} }

// MarkPruning notes a pruning.
func (tx Tx) MarkPruning(ctx context.Context, p Pruning) error {
	return tx.exec(ctx, `INSERT INTO changes (position, pruned_before) VALUES ($1, $2)`, p.Position, p.Before)
}

// LastPruning returns the pruning that reached furthest, or the zero Pruning.
func (r *Reader) LastPruning(ctx context.Context) (Pruning, error) {
	last, err := one(ctx, r, (*Pruning).fields, `SELECT position, pruned_before FROM changes WHERE pruned_before > 0 ORDER BY pruned_before DESC LIMIT 1`)
	if errors.Is(err, ErrNotFound) {
		return Pruning{}, nil
	}
	return last, err
}

// NewestChanges returns the positions of the last admins' entries in [start, stop), newest first.
func (r *Reader) NewestChanges(ctx context.Context, start, stop int64, limit int) ([]int64, error) {
	return all(ctx, r, column[int64], `SELECT position FROM changes WHERE position >= $1 AND position < $2 ORDER BY position DESC LIMIT $3`, start, stop, limit)
}

// CountChanges returns the number of admins' entries in [start, stop).
func (r *Reader) CountChanges(ctx context.Context, start, stop int64) (int64, error) {
	return one(ctx, r, column[int64], `SELECT count(*) FROM changes WHERE position >= $1 AND position < $2`, start, stop)
}

// ChangesBefore returns the position of every change before stop, oldest first.
func (r *Reader) ChangesBefore(ctx context.Context, stop int64) ([]int64, error) {
	return all(ctx, r, column[int64], `SELECT position FROM changes WHERE position < $1 AND version IS NOT NULL ORDER BY position`, stop)
}

// ChangesBetween returns the entries that made the versions in (from, to], oldest first.
func (r *Reader) ChangesBetween(ctx context.Context, from, to int64) ([]Entry, error) {
	return all(ctx, r, (*Entry).fields, `SELECT position, entry, attributes, tag FROM changes JOIN entries USING (position)
		WHERE version > $1 AND version <= $2 ORDER BY version`, from, to)
}

const prunable = `position >= $1 AND position < $2 AND NOT EXISTS (SELECT 1 FROM changes WHERE changes.position = entries.position)`

// FirstPrunable returns the position of the first entry in [start, stop) that is not an admin's.
func (r *Reader) FirstPrunable(ctx context.Context, start, stop int64) (int64, error) {
	return one(ctx, r, column[int64], `SELECT position FROM entries WHERE `+prunable+` ORDER BY position LIMIT 1`, start, stop)
}

// DeletePrunable deletes the entries in [start, stop) that are not an admin's. The
// database refuses unless a pruning that covers them is logged.
func (tx Tx) DeletePrunable(ctx context.Context, start, stop int64) error {
	return tx.exec(ctx, `DELETE FROM entries WHERE `+prunable, start, stop)
}
