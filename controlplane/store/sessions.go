package store

import "context"

// A Session is what is kept of a code or a token from an admin's sign-in.
type Session struct {
	Hash         []byte
	Kind, Author string
	// Expires is in nanoseconds since 1970.
	Expires int64
	Body    []byte
}

func (s *Session) fields() []any { return []any{&s.Hash, &s.Kind, &s.Author, &s.Expires, &s.Body} }

func (s Session) covered() []any {
	return []any{"sessions", s.Hash, s.Kind, s.Author, s.Expires, s.Body}
}

// Session returns the session of a kind that has a hash, unless it has expired.
func (r *Reader) Session(ctx context.Context, kind string, hash []byte, now int64) (Session, error) {
	return oneGenuine(ctx, r, (*Session).fields, `SELECT hash, kind, author, expires, body, mac FROM sessions
		WHERE hash = $1 AND kind = $2 AND expires > $3`, hash, kind, now)
}

// CountSessions returns how many of an author's have not expired.
func (r *Reader) CountSessions(ctx context.Context, author string, now int64) (int64, error) {
	return one(ctx, r, column[int64], `SELECT count(*) FROM sessions WHERE author = $1 AND expires > $2`, author, now)
}

// PutSession adds a session, and drops those that have expired.
func (tx Tx) PutSession(ctx context.Context, s Session, now int64) error {
	if err := tx.exec(ctx, `DELETE FROM sessions WHERE expires <= $1`, now); err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO sessions (hash, kind, author, expires, body, mac) VALUES ($1, $2, $3, $4, $5, $6)`,
		s.Hash, s.Kind, s.Author, s.Expires, s.Body, tx.mac(s))
}

// TakeSession is Session, and deletes what it returns.
func (tx Tx) TakeSession(ctx context.Context, kind string, hash []byte, now int64) (Session, error) {
	return oneGenuine(ctx, tx.Reader, (*Session).fields, `DELETE FROM sessions WHERE hash = $1 AND kind = $2 AND expires > $3
		RETURNING hash, kind, author, expires, body, mac`, hash, kind, now)
}

// EndSession destroys the MAC of a session, which is then only counted.
func (tx Tx) EndSession(ctx context.Context, hash []byte) error {
	return tx.exec(ctx, `UPDATE sessions SET mac = NULL WHERE hash = $1`, hash)
}
