package store

import (
	"context"
	"errors"
)

// A Segment is a run of the log, [Start, Stop), whose search keys and owners are stored.
type Segment struct {
	Start, Stop int64
	// FirstID and LastID bound the times in the ids that its entries hold.
	FirstID, LastID int64
}

func (s *Segment) fields() []any { return []any{&s.Start, &s.Stop, &s.FirstID, &s.LastID} }

// Segments returns every segment, oldest first.
func (r *Reader) Segments(ctx context.Context) ([]Segment, error) {
	return all(ctx, r, (*Segment).fields, `SELECT start, stop, first_id, last_id FROM segments ORDER BY start`)
}

// SegmentsStop returns the position at which the last segment ends, or 0.
func (r *Reader) SegmentsStop(ctx context.Context) (int64, error) {
	return one(ctx, r, column[int64], `SELECT coalesce(max(stop), 0) FROM segments`)
}

// PutSegment records that a segment is stored in full.
func (tx Tx) PutSegment(ctx context.Context, s Segment) error {
	return tx.exec(ctx, `INSERT INTO segments (start, stop, first_id, last_id) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		s.Start, s.Stop, s.FirstID, s.LastID)
}

// Blocks is a table of numbered blocks of bytes.
type Blocks string

// The tables of blocks.
const (
	Postings Blocks = "postings"
	Owners   Blocks = "owners"
)

// Block returns a block, which is empty if it was never put.
func (r *Reader) Block(ctx context.Context, table Blocks, id int64) ([]byte, error) {
	data, err := one(ctx, r, column[[]byte], `SELECT data FROM `+string(table)+` WHERE id = $1`, id)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return data, err
}

// PutBlock replaces a block.
func (tx Tx) PutBlock(ctx context.Context, table Blocks, id int64, data []byte) error {
	return tx.exec(ctx, `INSERT INTO `+string(table)+` (id, data) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET data = excluded.data`, id, data)
}

// DeleteBlocks deletes the blocks with ids in [start, stop).
func (tx Tx) DeleteBlocks(ctx context.Context, table Blocks, start, stop int64) error {
	return tx.exec(ctx, `DELETE FROM `+string(table)+` WHERE id >= $1 AND id < $2`, start, stop)
}

// LastBlock returns the highest id in a table, or 0.
func (r *Reader) LastBlock(ctx context.Context, table Blocks) (int64, error) {
	return one(ctx, r, column[int64], `SELECT coalesce(max(id), 0) FROM `+string(table))
}
