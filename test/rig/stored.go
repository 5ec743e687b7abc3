package rig

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/controlplane/store"
)

// Stored returns the bytes of all that the database holds: a copy of PostgreSQL's
// rows, or SQLite's file, which is whole once the controller has stopped.
func (r *Rig) Stored() (stored []byte) {
	r.t.Helper()
	path := filepath.Join(r.DataDir, controlplane.DatabaseFile)
	if ctx := context.Background(); r.Database != "" {
		path = filepath.Join(r.t.TempDir(), controlplane.DatabaseFile)
		from, fromErr := store.Open(ctx, r.Database)
		to, toErr := store.Open(ctx, path)
		r.must(errors.Join(fromErr, toErr))
		r.must(errors.Join(store.Copy(ctx, to, from), to.Close(), from.Close()))
	}
	stored, err := os.ReadFile(path)
	r.must(err)
	return stored
}

// NeedSQLite skips a test that works on SQLite's files, if the store is another.
func (r *Rig) NeedSQLite() {
	r.t.Helper()
	if r.Database != "" {
		r.t.Skip("this test works on SQLite's files")
	}
}
