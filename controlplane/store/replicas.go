package store

import "context"

// A Replica is what is known of one run of a replica. Its numbers only ever rise.
type Replica struct {
	ID []byte
	// About is nil unless it has introduced itself.
	About     []byte
	Confirmed int64
	// Seen and Stopped are in nanoseconds since 1970. Stopped is 0 while it runs.
	Seen, Stopped int64
}

func (r *Replica) fields() []any { return []any{&r.ID, &r.About, &r.Confirmed, &r.Seen, &r.Stopped} }

// Replicas returns the running replicas that were seen since a time.
func (r *Reader) Replicas(ctx context.Context, since int64) ([]Replica, error) {
	return all(ctx, r, (*Replica).fields, `SELECT id, about, confirmed, seen, stopped FROM replicas
		WHERE seen >= $1 AND stopped = 0 AND about IS NOT NULL`, since)
}

// MergeReplica adds to what is known of a replica, in whatever order news comes.
func (tx Tx) MergeReplica(ctx context.Context, r Replica) error {
	return tx.exec(ctx, `INSERT INTO replicas (id, about, confirmed, seen, stopped) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET about = coalesce(excluded.about, replicas.about),
			confirmed = CASE WHEN excluded.confirmed > replicas.confirmed THEN excluded.confirmed ELSE replicas.confirmed END,
			seen = CASE WHEN excluded.seen > replicas.seen THEN excluded.seen ELSE replicas.seen END,
			stopped = CASE WHEN excluded.stopped > replicas.stopped THEN excluded.stopped ELSE replicas.stopped END`,
		r.ID, r.About, r.Confirmed, r.Seen, r.Stopped)
}

// DeleteReplicas deletes the replicas that were last seen before a time.
func (tx Tx) DeleteReplicas(ctx context.Context, before int64) error {
	return tx.exec(ctx, `DELETE FROM replicas WHERE seen < $1`, before)
}
