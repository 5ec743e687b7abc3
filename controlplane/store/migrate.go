package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
)

// Migrations are written for SQLite, in the forms that postgres_schema.go translates.
//
//go:embed migrations/*.sql
var migrations embed.FS

// versionTable has a row for each migration that was run.
const versionTable = "schema_version"

// migrate runs the migrations that the database lacks, in one transaction.
func (db *DB) migrate(ctx context.Context) error {
	files, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	return db.Write(ctx, func(tx Tx) error {
		if err := tx.exec(ctx, `CREATE TABLE IF NOT EXISTS `+versionTable+` (version BIGINT PRIMARY KEY)`); err != nil {
			return err
		}
		found, err := tx.schemaVersion(ctx)
		if err != nil {
			return err
		}
		if found > len(files) {
			return fmt.Errorf("a newer Waybill wrote this database: its schema is version %d, and this release knows up to %d", found, len(files))
		}
		for i, file := range files[found:] {
			migration, err := migrations.ReadFile(file)
			if err != nil {
				return err
			}
			if err := tx.exec(ctx, db.engine.translate(string(migration))); err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
			if err := tx.exec(ctx, `INSERT INTO `+versionTable+` (version) VALUES ($1)`, found+i+1); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Reader) schemaVersion(ctx context.Context) (int, error) {
	return one(ctx, r, column[int], `SELECT coalesce(max(version), 0) FROM `+versionTable)
}
