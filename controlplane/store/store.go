// Package store holds all of the controller's SQL. It knows rows, and nothing of
// what their bytes mean. The queries and the schema are written once; what differs
// between the two databases is an engine, in sqlite.go or postgres*.go.
package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
)

var (
	// ErrNotFound is returned when the one row asked for is not there.
	ErrNotFound = sql.ErrNoRows
	// ErrUnreachable wraps a failure to reach the database. It is worth trying again.
	ErrUnreachable = errors.New("the database cannot be reached")
)

// A DB has any number of readers, and one writer at a time among all the controllers
// that share it. Readers never hold up the writer.
type DB struct {
	*Reader
	engine engine
	// turn is held by whoever writes. A channel serves its waiters in order.
	turn chan struct{}
}

// A Reader runs queries. Each sees all that was committed before it began.
type Reader struct {
	querier querier
	// key makes the MACs of credentials.
	key []byte
}

// A Tx is a write transaction. Its queries see its own writes, and all earlier ones.
type Tx struct {
	*Reader
	transaction transaction
}

// A Writer runs transactions, and knows of the other controllers that do. DB is one.
type Writer interface {
	// Write runs change in a transaction, and returns nil once that is durable.
	// After any other error than change's own, it may or may not have been stored;
	// the next transaction sees which.
	Write(ctx context.Context, change func(Tx) error) error
	// Shared reports whether other controllers may write too.
	Shared() bool
	// Watch returns a channel that is signalled soon after another controller
	// writes, and now and then in case that news was lost, until ctx ends.
	Watch(ctx context.Context) <-chan struct{}
	// Alone runs job while no other controller runs one of that name. A controller
	// that is taken for dead loses its place, so a job's writes must be safe to repeat.
	Alone(ctx context.Context, name string, job func() error) error
}

// An engine is one kind of database.
type engine interface {
	querier
	// begin waits until no other transaction writes.
	begin(context.Context) (transaction, error)
	// snapshot runs read on the database as it is at one instant, for however long it takes.
	snapshot(ctx context.Context, read func(querier) error) error
	// translate turns a migration into the engine's dialect.
	translate(migration string) string
	shared() bool
	watch(context.Context) <-chan struct{}
	alone(ctx context.Context, name string, job func() error) error
	close() error
}

type querier interface {
	// query scans each row into targets, until visit returns false.
	query(ctx context.Context, query string, args, targets []any, visit func() bool) error
}

type transaction interface {
	querier
	exec(ctx context.Context, query string, args []any) error
	commit(context.Context) error
	rollback()
}

// Open opens the database at a location, which is a PostgreSQL URL or the path of
// an SQLite file, and creates or migrates its tables as needed.
func Open(ctx context.Context, location string) (*DB, error) {
	db, err := connect(ctx, location)
	if err != nil {
		return nil, err
	}
	if err = db.checkMark(ctx, Unmarked); err == nil {
		err = db.migrate(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", Describe(location), errors.Join(err, db.Close()))
	}
	return db, nil
}

// connect is Open without migrating.
func connect(ctx context.Context, location string) (*DB, error) {
	open := openSQLite
	if IsPostgres(location) {
		open = openPostgres
	}
	engine, err := open(ctx, location)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", Describe(location), err)
	}
	return newDB(engine), nil
}

func newDB(engine engine) *DB {
	return &DB{Reader: &Reader{engine, []byte(rand.Text())}, engine: engine, turn: make(chan struct{}, 1)}
}

// Write implements Writer.
func (db *DB) Write(ctx context.Context, change func(Tx) error) error {
	db.turn <- struct{}{}
	defer func() { <-db.turn }()

	transaction, err := db.engine.begin(ctx)
	if err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			transaction.rollback()
		}
	}()
	if err := change(Tx{&Reader{transaction, db.key}, transaction}); err != nil {
		return err
	}
	err = transaction.commit(ctx)
	committed = err == nil
	return err
}

// Shared implements Writer.
func (db *DB) Shared() bool { return db.engine.shared() }

// Watch implements Writer.
func (db *DB) Watch(ctx context.Context) <-chan struct{} { return db.engine.watch(ctx) }

// Alone implements Writer.
func (db *DB) Alone(ctx context.Context, name string, job func() error) error {
	return db.engine.alone(ctx, name, job)
}

// Close waits for the transaction in progress and closes the database.
func (db *DB) Close() error {
	db.turn <- struct{}{}
	defer func() { <-db.turn }()
	return db.engine.close()
}

// exec runs a statement, perhaps only with the transaction's next query or its
// commit. Until then args must not change.
func (tx Tx) exec(ctx context.Context, query string, args ...any) error {
	return tx.transaction.exec(ctx, query, args)
}

// each scans the rows of a query into the fields of a T, until visit returns false.
// PostgreSQL sends the rest all the same, so a query of many rows needs a LIMIT.
func each[T any](ctx context.Context, r *Reader, fields func(*T) []any, visit func(T) bool, query string, args ...any) error {
	var row T
	return r.querier.query(ctx, query, args, fields(&row), func() bool { return visit(row) })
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

// rows is what the two drivers' results have in common.
type rows interface {
	Next() bool
	Scan(...any) error
}

func scan(rows rows, targets []any, visit func() bool) error {
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil || !visit() {
			return err
		}
	}
	return nil
}
