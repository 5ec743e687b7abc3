package store

import "context"

// An Entry is one row of the log.
type Entry struct {
	Position   int64
	Leaf       []byte
	Attributes []byte
	Tag        int64
}

func (e *Entry) fields() []any { return []any{&e.Position, &e.Leaf, &e.Attributes, &e.Tag} }

// A Commit is one transaction that grew the log.
type Commit struct {
	// Size is that of the log afterwards, and Version the policy version.
	Size, Version int64
	// Time is in nanoseconds since 1970.
	Time       int64
	Checkpoint string
	Hashes     []byte
}

func (c *Commit) fields() []any { return []any{&c.Size, &c.Time, &c.Version, &c.Checkpoint, &c.Hashes} }

// A read of many entries stops at either of these, whatever it was asked for.
const (
	maxReadBytes = 1 << 20
	maxReadRows  = 2048
)

// Append adds entries and their commit to the log.
func (tx Tx) Append(ctx context.Context, entries []Entry, commit Commit) error {
	for _, entry := range entries {
		err := tx.exec(ctx, `INSERT INTO entries (position, entry, attributes, tag) VALUES ($1, $2, $3, $4)`,
			entry.Position, entry.Leaf, entry.Attributes, entry.Tag)
		if err != nil {
			return err
		}
	}
	return tx.exec(ctx, `INSERT INTO commits (size, time, version, checkpoint, hashes) VALUES ($1, $2, $3, $4, $5)`,
		commit.Size, commit.Time, commit.Version, commit.Checkpoint, commit.Hashes)
}

// Entry returns the entry at a position.
func (r *Reader) Entry(ctx context.Context, position int64) (Entry, error) {
	return one(ctx, r, (*Entry).fields, `SELECT position, entry, attributes, tag FROM entries WHERE position = $1`, position)
}

// Entries returns the first entries in [start, stop): about a megabyte of them.
func (r *Reader) Entries(ctx context.Context, start, stop int64) ([]Entry, error) {
	var entries []Entry
	size := 0
	err := each(ctx, r, (*Entry).fields, func(entry Entry) bool {
		entries = append(entries, entry)
		size += len(entry.Leaf) + len(entry.Attributes)
		return size < maxReadBytes
	}, `SELECT position, entry, attributes, tag FROM entries WHERE position >= $1 AND position < $2 ORDER BY position LIMIT $3`, start, stop, maxReadRows)
	return entries, err
}

// LastCommit returns the newest commit.
func (r *Reader) LastCommit(ctx context.Context) (Commit, error) {
	return one(ctx, r, (*Commit).fields, `SELECT size, time, version, checkpoint, hashes FROM commits ORDER BY size DESC LIMIT 1`)
}

// CommitOf returns the commit that added the entry at a position.
func (r *Reader) CommitOf(ctx context.Context, position int64) (Commit, error) {
	return one(ctx, r, (*Commit).fields, `SELECT size, time, version, checkpoint, hashes FROM commits WHERE size > $1 ORDER BY size LIMIT 1`, position)
}

// Commits returns those that added the entries in [start, stop).
func (r *Reader) Commits(ctx context.Context, start, stop int64) ([]Commit, error) {
	return all(ctx, r, (*Commit).fields, `SELECT size, time, version, checkpoint, hashes FROM commits
		WHERE size > $1 AND size <= coalesce((SELECT min(size) FROM commits WHERE size >= $2), $2) ORDER BY size`, start, stop)
}

// StrayEntry returns the position of a row that no commit added, or nil.
func (r *Reader) StrayEntry(ctx context.Context) (*int64, error) {
	return one(ctx, r, column[*int64], `SELECT coalesce(
		(SELECT min(position) FROM entries WHERE position < 0),
		(SELECT min(position) FROM entries WHERE position >= (SELECT coalesce(max(size), 0) FROM commits)))`)
}
