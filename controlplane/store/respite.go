package store

import "context"

// RespiteEnd returns the time before which no change should be made, which may be past.
func (r *Reader) RespiteEnd(ctx context.Context) (int64, error) {
	return one(ctx, r, column[int64], `SELECT coalesce(max(ends), 0) FROM respites`)
}

// AddRespite has changes wait until a time, and forgets the respites that ended before now.
func (tx Tx) AddRespite(ctx context.Context, now, ends int64) error {
	if err := tx.exec(ctx, `DELETE FROM respites WHERE ends < $1`, now); err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO respites (ends) VALUES ($1) ON CONFLICT (ends) DO NOTHING`, ends)
}
