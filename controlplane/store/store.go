// Package store holds all of the controller's SQL. It knows rows, and nothing of
// what their bytes mean. Only sqlite.go and the migrations are specific to SQLite.
package store

import (
	"context"
	"database/sql"
	"errors"
	"sync"
)

// ErrNotFound is returned when the one row asked for is not there.
var ErrNotFound = sql.ErrNoRows

// A DB has any number of readers and one writer. Readers never hold up the writer.
type DB struct {
	*Reader
	pool  *sql.DB
	begin string

	// turn is held by whoever uses tx. A channel serves its waiters in order.
	turn chan struct{}
	tx   Tx
	conn *sql.Conn
}

// A Reader runs queries. Each sees all that was committed before it began.
type Reader struct {
	prepare    func(context.Context, string) (*sql.Stmt, error)
	statements sync.Map // SQL text to *sql.Stmt
}

// A Tx is a write transaction. Its queries see its own writes.
type Tx struct{ *Reader }

// A Writer runs transactions. DB is one.
type Writer interface {
	// Write runs change in a transaction, and returns nil once that is durable.
	// After any other error than change's own, it may or may not have been stored.
	Write(ctx context.Context, change func(Tx) error) error
}

func newDB(ctx context.Context, pool *sql.DB, begin string) (*DB, error) {
	conn, err := pool.Conn(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	return &DB{
		Reader: &Reader{prepare: pool.PrepareContext},
		pool:   pool,
		begin:  begin,
		turn:   make(chan struct{}, 1),
		tx:     Tx{&Reader{prepare: conn.PrepareContext}},
		conn:   conn,
	}, nil
}

// Write implements Writer.
func (db *DB) Write(ctx context.Context, change func(Tx) error) error {
	db.turn <- struct{}{}
	defer func() { <-db.turn }()

	if err := db.tx.exec(ctx, db.begin); err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			// This fails only if the database has rolled back by itself.
			_ = db.tx.exec(context.WithoutCancel(ctx), "ROLLBACK")
		}
	}()
	if err := change(db.tx); err != nil {
		return err
	}
	err := db.tx.exec(ctx, "COMMIT")
	committed = err == nil
	return err
}

// Close waits for the transaction in progress and closes the database.
func (db *DB) Close() error {
	db.turn <- struct{}{}
	defer func() { <-db.turn }()
	for _, statement := range db.tx.statements.Range {
		_ = statement.(*sql.Stmt).Close()
	}
	return errors.Join(db.conn.Close(), db.pool.Close())
}

// statement returns query prepared, or ctx's error. Every statement is short, so
// none is given a context that could interrupt it: that costs a goroutine each time.
func (r *Reader) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if cached, ok := r.statements.Load(query); ok {
		return cached.(*sql.Stmt), nil
	}
	statement, err := r.prepare(context.WithoutCancel(ctx), query)
	if err != nil {
		return nil, err
	}
	if cached, lost := r.statements.LoadOrStore(query, statement); lost {
		return cached.(*sql.Stmt), statement.Close()
	}
	return statement, nil
}

func (tx Tx) exec(ctx context.Context, query string, args ...any) error {
	statement, err := tx.statement(ctx, query)
	if err == nil {
		_, err = statement.Exec(args...)
	}
	return err
}

// each scans the rows of a query into the fields of a T, until visit returns false.
func each[T any](ctx context.Context, r *Reader, fields func(*T) []any, visit func(T) bool, query string, args ...any) error {
	statement, err := r.statement(ctx, query)
	if err != nil {
		return err
	}
	rows, err := statement.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var row T
	targets := fields(&row)
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if !visit(row) {
			break
		}
	}
	return rows.Err()
}

func all[T any](ctx context.Context, r *Reader, fields func(*T) []any, query string, args ...any) ([]T, error) {
	var rows []T
	err := each(ctx, r, fields, func(row T) bool { rows = append(rows, row); return true }, query, args...)
	return rows, err
}

func one[T any](ctx context.Context, r *Reader, fields func(*T) []any, query string, args ...any) (T, error) {
	var first T
	missing := ErrNotFound
	if err := each(ctx, r, fields, func(row T) bool { first, missing = row, nil; return false }, query, args...); err != nil {
		return first, err
	}
	return first, missing
}

// column is the fields of a row with one column.
func column[T any](value *T) []any { return []any{value} }
