package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
)

func open(t *testing.T, location string) *DB {
	db := must.Get(Open(t.Context(), location))
	t.Cleanup(func() { must.Do(db.Close()) })
	return db
}

func newFile(t testing.TB) string { return filepath.Join(t.TempDir(), "db") }

func onBoth(t *testing.T, test func(t *testing.T, location string)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, newFile(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, postgres.URL(t)) })
}

// fill logs a change, a receipt, a pruning of both, and another receipt.
func fill(t *testing.T, db *DB) {
	ctx := t.Context()
	must.Do(db.Write(ctx, func(tx Tx) error {
		return errors.Join(
			tx.Append(ctx, []Entry{{0, []byte("change"), nil, -1}, {1, []byte("receipt"), []byte{}, 1 << 62}}, Commit{2, 1, 1 << 60, "two", []byte{0}}),
			tx.Append(ctx, []Entry{{2, []byte("pruning"), nil, 0}, {3, []byte("receipt"), []byte{0, 255}, 0}}, Commit{4, 1, 1 << 60, "four", []byte{}}),
			tx.MarkChange(ctx, 0, 1), tx.MarkPruning(ctx, Pruning{2, 2}),
			tx.PutResource(ctx, Resource{"Policy", "a", 1, 1, []byte("body")}), tx.PutResource(ctx, Resource{"Policy", "B", 1, 1, nil}))
	}))
}

func TestTheLogIsAppendOnly(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db, ctx := open(t, location), t.Context()
		fill(t, db)
		must.Do(db.Write(ctx, func(tx Tx) error { return tx.DeletePrunable(ctx, 0, 2) }))
		if _, err := db.Entry(ctx, 1); !errors.Is(err, ErrNotFound) {
			t.Errorf("the pruned entry: %v", err)
		}
		statements := []string{
			`UPDATE entries SET tag = 7`, `DELETE FROM entries WHERE position = 0`, `DELETE FROM entries WHERE position = 3`,
			`INSERT INTO entries SELECT 1, entry, attributes, tag FROM entries WHERE position = 3`,
			`INSERT INTO commits SELECT 3, time, version, checkpoint, hashes FROM commits WHERE size = 2`,
		}
		for _, table := range []string{"commits", "changes", "resources"} {
			statements = append(statements, `UPDATE `+table+` SET version = version`, `DELETE FROM `+table)
		}
		if db.Shared() {
			statements = append(statements, `TRUNCATE entries`, `TRUNCATE commits`, `TRUNCATE changes`, `TRUNCATE resources`)
		}
		for _, statement := range statements {
			err := db.Write(ctx, func(tx Tx) error { return tx.exec(ctx, statement) })
			if text := fmt.Sprint(err); !strings.Contains(text, "append-only") && !strings.Contains(text, "is kept") {
				t.Errorf("%s: %v", statement, err)
			}
		}
	})
}

func TestAFailedTransactionStoresNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db, ctx := open(t, location), t.Context()
		err := db.Write(ctx, func(tx Tx) error { return errors.Join(tx.MarkKept(ctx, 1), tx.MarkKept(ctx, 1)) })
		if count := must.Get(db.CountChanges(ctx, 0, 9)); err == nil || errors.Is(err, ErrUnreachable) || count != 0 {
			t.Errorf("%d rows after %v", count, err)
		}
		must.Do(db.Write(ctx, func(tx Tx) error { return tx.MarkKept(ctx, 1) }))
	})
}

func TestTextThatCannotBeStoredIsNotFound(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		if _, err := open(t, location).ResourceAt(t.Context(), 1, "\xff", "a\x00"); !errors.Is(err, ErrNotFound) {
			t.Error(err)
		}
	})
}

func TestTransactionsAreSerialFromTheFirstStart(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, first := t.Context(), sync.OnceValue(func() *DB { return open(t, location) })
		var writers sync.WaitGroup
		for range 3 {
			writers.Go(func() {
				var db *DB
				if IsPostgres(location) {
					db = open(t, location)
				} else {
					db = first()
				}
				for range 20 {
					must.Do(db.Write(ctx, func(tx Tx) error { return tx.MarkKept(ctx, must.Get(tx.CountChanges(ctx, 0, 99))) }))
				}
			})
		}
		writers.Wait()
		if count := must.Get(first().CountChanges(ctx, 0, 99)); count != 60 {
			t.Errorf("%d rows", count)
		}
	})
}

func TestACopyHasEveryRow(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, first, second, third := t.Context(), open(t, newFile(t)), open(t, location), open(t, newFile(t))
		fill(t, first)
		must.Do(errors.Join(Copy(ctx, second, first), Copy(ctx, third, second)))
		contents := func(db *DB) []any {
			nulls := must.Get(one(ctx, db.Reader, column[int], `SELECT count(*) FROM entries WHERE attributes IS NULL`))
			return []any{nulls, must.Get(db.Entries(ctx, 0, 9)), must.Get(db.Commits(ctx, 0, 9)), must.Get(db.LastPruning(ctx)),
				must.Get(db.ResourceAt(ctx, 1, "Policy", "a")), must.Get(db.ResourceAt(ctx, 1, "Policy", "B"))}
		}
		if diff := cmp.Diff(contents(first), contents(third)); diff != "" {
			t.Error(diff)
		}
		if err := Copy(ctx, second, first); !errors.Is(err, ErrNotEmpty) {
			t.Errorf("a second copy: %v", err)
		}
	})
}

// Without this, pruning a few hundred receipts fails where only the data folder can be written.
func TestSQLiteNeedsNoTemporaryFolder(t *testing.T) {
	const inMemory = 2
	must.Do(open(t, newFile(t)).Write(t.Context(), func(tx Tx) error {
		if got := must.Get(one(t.Context(), tx.Reader, column[int], `PRAGMA temp_store`)); got != inMemory {
			t.Errorf("temp_store is %d", got)
		}
		return nil
	}))
}
