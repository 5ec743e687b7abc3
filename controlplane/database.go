package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/durable"
)

// postgresFile marks the data folder of a controller on PostgreSQL, and names the database.
const postgresFile = "postgres"

// openDatabase opens the store that config names. It refuses to begin a second log
// for a folder that has one elsewhere, which would also replace its tokens.
func openDatabase(ctx context.Context, config Config) (*store.DB, error) {
	file, mark := filepath.Join(config.DataDir, DatabaseFile), filepath.Join(config.DataDir, postgresFile)
	if config.Database == "" {
		if exists(mark) && !exists(file) {
			return nil, fmt.Errorf("%s belongs to a controller on PostgreSQL: set --database, or use another --data-dir", config.DataDir)
		}
		return store.Open(ctx, file)
	}
	if !store.IsPostgres(config.Database) {
		return nil, errors.New("--database must be a URL that starts with postgres://")
	}
	db, err := store.Open(ctx, config.Database)
	if err != nil {
		return nil, err
	}
	_, err = db.LastCommit(ctx)
	switch empty := errors.Is(err, store.ErrNotFound); {
	case empty && exists(file):
		err = fmt.Errorf("%s is empty, and %s holds a log: move that over, or use another --data-dir", store.Describe(config.Database), file)
	case empty && exists(mark):
		err = fmt.Errorf("%s is empty, and %s names one that held a log: correct --database, restore a backup, or use another --data-dir", store.Describe(config.Database), mark)
	case empty:
		err = nil
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// markFolder notes that the folder's log is in PostgreSQL. It comes once that log
// exists, so that a first start which failed can be tried again.
func markFolder(config Config) error {
	if config.Database == "" {
		return nil
	}
	return durable.WriteLine(filepath.Join(config.DataDir, postgresFile), store.Describe(config.Database))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
