package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// A Mark says why no controller may start on an SQLite file: its log goes on
// elsewhere, so that would fork it. It is the file's application id, which Copy leaves behind.
type Mark int32

// The marks spell "WBbk" and "WBmv".
const (
	Unmarked Mark = 0
	// Backup is also what a database becomes once it has been moved.
	Backup Mark = 0x5742626b
	Moving Mark = 0x57426d76
)

// Mark returns the database's mark. PostgreSQL has none.
func (db *DB) Mark(ctx context.Context) (Mark, error) {
	if db.Shared() {
		return Unmarked, nil
	}
	return one(ctx, db.Reader, column[Mark], `PRAGMA application_id`)
}

// SetMark durably marks an SQLite file.
func (db *DB) SetMark(ctx context.Context, mark Mark) error {
	return db.Write(ctx, func(tx Tx) error { return tx.exec(ctx, fmt.Sprintf(`PRAGMA application_id = %d`, mark)) })
}

// checkMark explains any mark but those allowed.
func (db *DB) checkMark(ctx context.Context, allowed ...Mark) error {
	switch mark, err := db.Mark(ctx); {
	case err != nil || slices.Contains(allowed, mark):
		return err
	case mark == Backup:
		return errors.New("it is a backup, or has been moved to PostgreSQL: set --database, or bring it back with `waybill restore`")
	case mark == Moving:
		return errors.New("its move to PostgreSQL was cut short: run `waybill move` again")
	default:
		return errors.New("it is not a backup made by `waybill backup`")
	}
}

// OpenAsIs opens a database that a controller may be using, and neither creates nor
// migrates it. It must be of this release's schema, and have one of the marks.
func OpenAsIs(ctx context.Context, location string, marks ...Mark) (*DB, error) {
	return openExisting(ctx, location, marks, func(db *DB) error {
		files, _ := fs.Glob(migrations, "migrations/*.sql")
		found, err := db.schemaVersion(ctx)
		if err != nil {
			return fmt.Errorf("it is not a Waybill database: %w", err)
		} else if found != len(files) {
			return fmt.Errorf("its schema is version %d, and this release's is %d: use the release that its controller runs", found, len(files))
		}
		return nil
	})
}

// OpenBackup opens a backup, and migrates it if an earlier release made it.
func OpenBackup(ctx context.Context, path string) (*DB, error) {
	return openExisting(ctx, path, []Mark{Backup, Moving}, func(db *DB) error { return db.migrate(ctx) })
}

func openExisting(ctx context.Context, location string, marks []Mark, prepare func(*DB) error) (*DB, error) {
	if !IsPostgres(location) {
		if _, err := os.Stat(location); err != nil {
			return nil, err
		}
	}
	db, err := connect(ctx, location)
	if err != nil {
		return nil, err
	}
	if err = db.checkMark(ctx, marks...); err == nil {
		err = prepare(db)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", Describe(location), errors.Join(err, db.Close()))
	}
	return db, nil
}

// HasVersion reports whether a policy version was made in this log. A restore skips many.
func (r *Reader) HasVersion(ctx context.Context, version int64) (bool, error) {
	count, err := one(ctx, r, column[int], `SELECT count(*) FROM changes WHERE version = $1`, version)
	return count > 0, err
}

// DeleteCredentials deletes whatever may have been spent or ended since it was copied:
// API tokens, people's connections, and the rows of each table with a column `expires`.
func (tx Tx) DeleteCredentials(ctx context.Context) error {
	tables, err := schemaTables(ctx)
	if err != nil {
		return err
	}
	for _, t := range tables {
		if t.name == "tokens" || t.name == "connections" || slices.Contains(t.columns, "expires") {
			if err := tx.exec(ctx, `DELETE FROM `+t.name); err != nil {
				return err
			}
		}
	}
	return nil
}

// HoldsLog reports whether a PostgreSQL database has a log, of whatever release.
func HoldsLog(ctx context.Context, location string) (bool, error) {
	db, err := connect(ctx, location)
	if err != nil {
		return false, err
	}
	defer db.Close()
	if made, err := one(ctx, db.Reader, column[bool], `SELECT to_regclass('commits') IS NOT NULL`); err != nil || !made {
		return false, err
	}
	return one(ctx, db.Reader, column[bool], `SELECT EXISTS (SELECT 1 FROM commits)`)
}
