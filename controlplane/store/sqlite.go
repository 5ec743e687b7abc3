package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
)

//go:embed migrations/*.sql
var migrations embed.FS

// maxReaders bounds the queries that run at once.
const maxReaders = 8

// Open opens the SQLite database at path, creating and migrating it as needed.
func Open(ctx context.Context, path string) (_ *DB, err error) {
	if path, err = filepath.Abs(path); err != nil {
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
		// What is pruned must not linger in free pages.
		"secure_delete(ON)",
	}}
	pool, err := sql.Open("sqlite", (&url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(path), RawQuery: settings.Encode()}).String())
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("open %s: %w", path, errors.Join(err, pool.Close()))
		}
	}()
	pool.SetMaxOpenConns(maxReaders + 1)
	pool.SetMaxIdleConns(maxReaders + 1)
	if err := migrate(ctx, pool); err != nil {
		return nil, err
	}
	return newDB(ctx, pool, "BEGIN IMMEDIATE")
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

func migrate(ctx context.Context, pool *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, pool, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	found, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if found > known {
		return fmt.Errorf("a newer Waybill wrote this database: its schema is version %d, and this release knows up to %d", found, known)
	}
	_, err = provider.Up(ctx)
	return err
}
