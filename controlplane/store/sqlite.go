package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"modernc.org/sqlite"
)

// maxReaders bounds the queries that run at once.
const maxReaders = 8

// An sqliteEngine is a file that one controller has to itself.
type sqliteEngine struct {
	*sqliteSession
	pool *sql.DB
	// writer runs on conn.
	writer *sqliteSession
	conn   *sql.Conn
}

func openSQLite(ctx context.Context, path string) (engine, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite gives its other files the mode of this one.
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	// This spares each commit a write of the file's times. Where there is no
	// fdatasync, SQLite goes on with fsync, which is as durable.
	_, _ = sqlite.Fdatasync(true)
	settings := url.Values{"_journal_mode": {"WAL"}, "_synchronous": {"FULL"}, "_pragma": {
		"busy_timeout(5000)", "page_size(8192)", "journal_size_limit(67108864)",
		// On macOS a plain fsync leaves the data in the drive's cache.
		"fullfsync(ON)",
		// What is pruned must not linger in free pages.
		"secure_delete(ON)",
		// A large DELETE would need a temporary folder, which a read-only container lacks.
		"temp_store(MEMORY)",
	}}
	pool, err := sql.Open("sqlite", (&url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(path), RawQuery: settings.Encode()}).String())
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(maxReaders + 1)
	pool.SetMaxIdleConns(maxReaders + 1)
	return newSQLiteEngine(ctx, pool)
}

func newSQLiteEngine(ctx context.Context, pool *sql.DB) (*sqliteEngine, error) {
	conn, err := pool.Conn(context.WithoutCancel(ctx))
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return &sqliteEngine{sqliteSession: &sqliteSession{prepare: pool.PrepareContext}, pool: pool, writer: &sqliteSession{prepare: conn.PrepareContext}, conn: conn}, nil
}

// createPrivate never opens a file that exists: closing it would drop the locks
// that SQLite holds on it in this process.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return file.Close()
}

func (e *sqliteEngine) begin(ctx context.Context) (transaction, error) {
	return e.writer, e.writer.exec(ctx, "BEGIN IMMEDIATE", nil)
}

func (e *sqliteEngine) snapshot(ctx context.Context, read func(querier) error) error {
	tx, err := e.pool.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	return read(&sqliteSession{prepare: tx.PrepareContext})
}

func (*sqliteEngine) translate(migration string) string     { return migration }
func (*sqliteEngine) shared() bool                          { return false }
func (*sqliteEngine) watch(context.Context) <-chan struct{} { return nil }

func (*sqliteEngine) alone(_ context.Context, _ string, job func() error) error { return job() }

func (e *sqliteEngine) close() error {
	for _, statement := range e.writer.statements.Range {
		_ = statement.(*sql.Stmt).Close()
	}
	return errors.Join(e.conn.Close(), e.pool.Close())
}

// An sqliteSession runs statements, and prepares each once.
type sqliteSession struct {
	prepare    func(context.Context, string) (*sql.Stmt, error)
	statements sync.Map // SQL text to *sql.Stmt
}

// statement returns query prepared, or ctx's error. Every statement is short, so
// none is given a context that could interrupt it: that costs a goroutine each time.
func (s *sqliteSession) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if cached, ok := s.statements.Load(query); ok {
		return cached.(*sql.Stmt), nil
	}
	statement, err := s.prepare(context.WithoutCancel(ctx), query)
	if err != nil {
		return nil, err
	}
	if cached, lost := s.statements.LoadOrStore(query, statement); lost {
		return cached.(*sql.Stmt), statement.Close()
	}
	return statement, nil
}

func (s *sqliteSession) query(ctx context.Context, query string, args, targets []any, visit func() bool) error {
	statement, err := s.statement(ctx, query)
	if err != nil {
		return err
	}
	rows, err := statement.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return cmp.Or(scan(rows, targets, visit), rows.Err())
}

func (s *sqliteSession) exec(ctx context.Context, query string, args []any) error {
	statement, err := s.statement(ctx, query)
	if err == nil {
		_, err = statement.Exec(args...)
	}
	return err
}

func (s *sqliteSession) commit(ctx context.Context) error { return s.exec(ctx, "COMMIT", nil) }

// rollback fails only if the database has rolled back by itself.
func (s *sqliteSession) rollback() { _ = s.exec(context.Background(), "ROLLBACK", nil) }
