package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNotEmpty is wrapped by the error for a copy into a database that has rows.
var ErrNotEmpty = errors.New("the database is not empty")

// Copy fills an empty database with every row that another, which may be in use,
// held at one instant. It stores all of them or none.
func Copy(ctx context.Context, to, from *DB) error {
	tables, err := schemaTables(ctx)
	if err != nil {
		return err
	}
	return from.engine.snapshot(ctx, func(source querier) error {
		return to.Write(ctx, func(tx Tx) error {
			for _, t := range tables {
				if _, err := one(ctx, tx.Reader, column[int], `SELECT 1 FROM `+t.name+` LIMIT 1`); err == nil {
					return fmt.Errorf("%w: its table %s has rows", ErrNotEmpty, t.name)
				} else if !errors.Is(err, ErrNotFound) {
					return err
				}
			}
			for _, t := range tables {
				if err := t.copy(ctx, tx, source); err != nil {
					return fmt.Errorf("copy %s: %w", t.name, err)
				}
			}
			return nil
		})
	})
}

type table struct {
	name    string
	columns []string
}

// schemaTables returns the tables that the migrations make, and so none of the
// others that a PostgreSQL database may hold. It finds them by migrating in memory.
func schemaTables(ctx context.Context) (tables []table, err error) {
	pool, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	scratch, err := newSQLiteEngine(ctx, pool)
	if err != nil {
		return nil, err
	}
	db := newDB(scratch)
	defer db.Close()
	if err := db.migrate(ctx); err != nil {
		return nil, err
	}
	var name, columns string
	err = scratch.writer.query(ctx, `SELECT name, (SELECT group_concat(name, ' ' ORDER BY cid) FROM pragma_table_info(t.name))
		FROM sqlite_schema t WHERE type = 'table' AND name <> $1`, []any{versionTable}, []any{&name, &columns}, func() bool {
		tables = append(tables, table{name, strings.Fields(columns)})
		return true
	})
	return tables, err
}

// copy goes in the order of the first column, since the log takes rows in no other.
func (t table) copy(ctx context.Context, tx Tx, source querier) error {
	row, targets, parameters := make([]any, len(t.columns)), make([]any, len(t.columns)), make([]string, len(t.columns))
	for i := range row {
		targets[i], parameters[i] = &row[i], fmt.Sprint("$", i+1)
	}
	columns := strings.Join(t.columns, ", ")
	insert := fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s)`, t.name, columns, strings.Join(parameters, ", "))
	var failure error
	err := source.query(ctx, `SELECT `+columns+` FROM `+t.name+` ORDER BY 1`, nil, targets, func() bool {
		for i, value := range row {
			if blob, ok := value.([]byte); ok && blob == nil {
				row[i] = []byte{} // SQLite's driver reads an empty BLOB as what it would write as NULL.
			}
		}
		failure = tx.exec(ctx, insert, slices.Clone(row)...)
		return failure == nil
	})
	return cmp.Or(failure, err)
}
