package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/evidence"
)

// restoreFolder is where, in the data folder, a backup is worked on.
const restoreFolder = "restoring"

// Restore makes a deployment of a backup, where there is none. The backup is verified
// and the restore logged in a copy, so that no controller ever sees the one without
// the other. It returns the report on the backup's log, and the new policy version.
func Restore(ctx context.Context, config Config, backup io.Reader, author string, options evidence.Options) (report *evidence.Report, version int64, err error) {
	c, err := offline(&config)
	if err != nil {
		return nil, 0, err
	}
	defer c.Close()
	inFolder := func(name string) string { return filepath.Join(config.DataDir, name) }
	if err := checkAbsent(inFolder(DatabaseFile), inFolder(DatabaseFile+"-wal"), inFolder(AdminTokenFile), inFolder(ReplicaTokenFile)); err != nil {
		return nil, 0, err
	}
	var shared *store.DB
	if config.Database != "" {
		if shared, err = openUnused(ctx, config.Database); err != nil {
			return nil, 0, err
		}
		defer shared.Close()
	}

	staged := filepath.Join(config.DataDir, restoreFolder, DatabaseFile)
	defer os.RemoveAll(filepath.Dir(staged))
	db, err := stage(ctx, staged, backup)
	if err != nil {
		return nil, 0, err
	}
	defer func() {
		if db != nil {
			_ = db.Close()
		}
	}()
	last, err := lastCommit(ctx, db)
	if err != nil {
		return nil, 0, err
	}
	tokens, err := newFirstTokens(config, author)
	if err != nil {
		return nil, 0, err
	}
	if report, err = c.verify(ctx, db, config, options, func(restored *catalog.Catalog) (err error) {
		if err := tokens.checkUnknown(ctx, db); err != nil {
			return err
		}
		version, err = restored.Restore(ctx, author, time.Unix(0, last.Time), tokens.rows)
		return err
	}); err != nil {
		return nil, 0, err
	}

	// The tokens come first, so that there is never a deployment that none opens.
	if err := tokens.write(config.DataDir); err != nil {
		return nil, 0, err
	}
	if shared != nil {
		if err := markFolder(config); err != nil {
			return nil, 0, err
		}
		return report, version, store.Copy(ctx, shared, db)
	}
	err, db = errors.Join(db.SetMark(ctx, store.Unmarked), db.Close()), nil
	if err != nil {
		return nil, 0, err
	}
	return report, version, putInPlace(staged, inFolder(DatabaseFile))
}

// openUnused opens a database, unless it holds a log. One that does is not even migrated.
func openUnused(ctx context.Context, location string) (*store.DB, error) {
	if used, err := store.HoldsLog(ctx, location); err != nil {
		return nil, err
	} else if used {
		return nil, fmt.Errorf("%s holds a log, and is never overwritten: give an empty database", store.Describe(location))
	}
	return store.Open(ctx, location)
}

// stage opens a copy of a backup, in place of whatever an earlier attempt left.
func stage(ctx context.Context, path string, backup io.Reader) (*store.DB, error) {
	if err := errors.Join(os.RemoveAll(filepath.Dir(path)), os.Mkdir(filepath.Dir(path), 0o700)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(file, backup)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return nil, fmt.Errorf("copy the backup: %w", err)
	}
	db, err := store.OpenBackup(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("the backup is damaged, cut short, or no backup: %w", err)
	}
	return db, nil
}
