package store

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
)

// A credential is a row that lets someone in: a token, a session or a grant. Its last
// column is a MAC under a key that the database does not hold. A row whose MAC is wrong
// is passed over, so forging or editing one does no more than deleting it would.
type credential interface {
	// covered returns its table's name, and the columns that the MAC covers.
	covered() []any
}

// SetKey sets the key of the MACs, before db is shared. Without it no stored credential is found.
func (db *DB) SetKey(key []byte) { db.key = key }

func (r *Reader) mac(row credential) []byte {
	mac := hmac.New(sha256.New, r.key)
	for _, value := range row.covered() {
		_, _ = fmt.Fprintf(mac, "%x,", value)
	}
	return mac.Sum(nil)
}

// allGenuine is all for credentials. The query gives the MAC after the fields.
func allGenuine[T credential](ctx context.Context, r *Reader, fields func(*T) []any, query string, args ...any) (rows []T, err error) {
	var row T
	var mac []byte
	err = r.querier.query(ctx, query, args, append(fields(&row), &mac), func() bool {
		if hmac.Equal(mac, r.mac(row)) {
			rows = append(rows, row)
		}
		return true
	})
	return rows, err
}

// oneGenuine is one for credentials.
func oneGenuine[T credential](ctx context.Context, r *Reader, fields func(*T) []any, query string, args ...any) (row T, err error) {
	rows, err := allGenuine(ctx, r, fields, query, args...)
	if err != nil {
		return row, err
	} else if len(rows) == 0 {
		return row, ErrNotFound
	}
	return rows[0], nil
}
