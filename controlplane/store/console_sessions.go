package store

import "context"

// PutConsoleSession stores a session, and drops those that have expired.
func (tx Tx) PutConsoleSession(ctx context.Context, hash, sealed []byte, now, expires int64) error {
	if err := tx.exec(ctx, `DELETE FROM console_sessions WHERE expires <= $1`, now); err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO console_sessions (hash, sealed, expires) VALUES ($1, $2, $3)`, hash, sealed, expires)
}

// ConsoleSession returns what a session holds, unless it has expired.
func (r *Reader) ConsoleSession(ctx context.Context, hash []byte, now int64) ([]byte, error) {
	return one(ctx, r, column[[]byte], `SELECT sealed FROM console_sessions WHERE hash = $1 AND expires > $2`, hash, now)
}

// DeleteConsoleSession deletes a session, or returns ErrNotFound.
func (tx Tx) DeleteConsoleSession(ctx context.Context, hash []byte) error {
	_, err := one(ctx, tx.Reader, column[int64], `DELETE FROM console_sessions WHERE hash = $1 RETURNING expires`, hash)
	return err
}
