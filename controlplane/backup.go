package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/durable"
	"github.com/waybill-gateway/waybill/internal/evidence"
)

// Backup copies a deployment's database, as it is at one instant, to a new SQLite
// file. Controllers may be running. It needs no key, and returns the copy's last commit.
func Backup(ctx context.Context, config Config, path string) (store.Commit, error) {
	if err := checkAbsent(path); err != nil {
		return store.Commit{}, err
	}
	from, err := store.OpenAsIs(ctx, cmp.Or(config.Database, filepath.Join(config.DataDir, DatabaseFile)), store.Unmarked)
	if err != nil {
		return store.Commit{}, err
	}
	defer from.Close()
	staging, err := os.MkdirTemp(filepath.Dir(path), ".partial-backup-")
	if err != nil {
		return store.Commit{}, err
	}
	defer os.RemoveAll(staging)

	staged := filepath.Join(staging, "partial")
	last, err := copyTo(ctx, staged, from)
	if err != nil {
		return store.Commit{}, err
	}
	return last, putInPlace(staged, path)
}

func copyTo(ctx context.Context, path string, from *store.DB) (_ store.Commit, err error) {
	to, err := store.Open(ctx, path)
	if err != nil {
		return store.Commit{}, err
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	if err := to.SetMark(ctx, store.Backup); err != nil {
		return store.Commit{}, err
	}
	if err := store.Copy(ctx, to, from); err != nil {
		return store.Commit{}, err
	}
	return lastCommit(ctx, to)
}

func lastCommit(ctx context.Context, db *store.DB) (store.Commit, error) {
	last, err := db.LastCommit(ctx)
	if errors.Is(err, store.ErrNotFound) {
		err = errors.New("the database holds no log")
	}
	return last, err
}

func checkAbsent(paths ...string) error {
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists, and is never overwritten: move it away, or choose another place", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// putInPlace durably renames an SQLite file that has been closed.
func putInPlace(staged, path string) error {
	// Closing reports no failure to fold in the write-ahead log, as on a full disk.
	if checkAbsent(staged+"-wal") != nil {
		return fmt.Errorf("%s could not be written in full; is the disk full?", path)
	}
	if err := checkAbsent(path); err != nil {
		return err
	}
	return durable.Rename(staged, path)
}

// offline returns a controller that holds its data folder, and will serve nothing.
func offline(config *Config) (*Controller, error) {
	config.KeyFile = cmp.Or(config.KeyFile, filepath.Join(config.DataDir, KeyFile))
	if config.Now == nil {
		config.Now = time.Now
	}
	c := &Controller{logger: cmp.Or(config.Logger, slog.Default()), now: config.Now, drain: func() {}}
	return c, c.lock(config.DataDir)
}

// verify checks the whole log in a database. If it is sound, then is given the catalog.
func (c *Controller) verify(ctx context.Context, db *store.DB, config Config, options evidence.Options, then func(*catalog.Catalog) error) (*evidence.Report, error) {
	c.db = db
	vault, key, err := c.loadKeys(ctx, config)
	if err != nil {
		return nil, err
	}
	log, err := ledger.Open(ctx, ledger.Config{Reader: db.Reader, Writer: db, Key: key, Logger: c.logger, Now: c.now})
	if err != nil {
		return nil, err
	}
	defer log.Close()
	head, err := log.Head(ctx)
	if err != nil {
		return nil, err
	}
	report, err := evidence.VerifyLocal(ctx, func(ctx context.Context, send func(*waybillv1.ReadLogResponse) error) error {
		return log.ExportChecked(ctx, head, ledger.Run{Stop: head.Size}, send)
	}, options)
	if err != nil {
		return nil, fmt.Errorf("the log does not verify: %w", err)
	}
	return report, then(catalog.New(db.Reader, log, vault, c.now, nil))
}
