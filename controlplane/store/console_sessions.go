package store

import "context"

// A ConsoleSession is a browser's session, or a link that begins one.
type ConsoleSession struct {
	Hash, Sealed []byte
	// Expires is in nanoseconds since 1970.
	Expires int64
}

func (s *ConsoleSession) fields() []any { return []any{&s.Hash, &s.Sealed, &s.Expires} }

func (s ConsoleSession) covered() []any {
	return []any{"console_sessions", s.Hash, s.Sealed, s.Expires}
}

// PutConsoleSession stores a session, and drops those that have expired.
func (tx Tx) PutConsoleSession(ctx context.Context, s ConsoleSession, now int64) error {
	if err := tx.exec(ctx, `DELETE FROM console_sessions WHERE expires <= $1`, now); err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO console_sessions (hash, sealed, expires, mac) VALUES ($1, $2, $3, $4)`, s.Hash, s.Sealed, s.Expires, tx.mac(s))
}

// ConsoleSession returns the session that has a hash, unless it has expired.
func (r *Reader) ConsoleSession(ctx context.Context, hash []byte, now int64) (ConsoleSession, error) {
	return oneGenuine(ctx, r, (*ConsoleSession).fields, `SELECT hash, sealed, expires, mac FROM console_sessions WHERE hash = $1 AND expires > $2`, hash, now)
}

// DeleteConsoleSession deletes a session, or returns ErrNotFound.
func (tx Tx) DeleteConsoleSession(ctx context.Context, hash []byte) error {
	_, err := one(ctx, tx.Reader, column[int64], `DELETE FROM console_sessions WHERE hash = $1 RETURNING expires`, hash)
	return err
}
