package controlplane

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/evidence"
)

// Move copies a stopped controller's SQLite database into config.Database, and verifies
// the log there. The old file is marked before the copy begins, so at no moment could a
// controller start on each. A move that was cut short can be run again.
func Move(ctx context.Context, config Config, options evidence.Options) (*evidence.Report, error) {
	c, err := offline(&config)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	from, err := store.OpenAsIs(ctx, filepath.Join(config.DataDir, DatabaseFile), store.Unmarked, store.Moving)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	last, err := lastCommit(ctx, from)
	if err != nil {
		return nil, err
	}
	// A missing key is found while nothing has changed.
	c.db = from
	if _, _, err := c.loadKeys(ctx, config); err != nil {
		return nil, err
	}
	to, err := store.Open(ctx, config.Database)
	if err != nil {
		return nil, err
	}
	defer to.Close()

	if err := handOver(ctx, from, to, last); err != nil {
		return nil, err
	}
	options.Saved = append(options.Saved, last.Checkpoint)
	report, err := c.verify(ctx, to, config, options, func(*catalog.Catalog) error { return nil })
	if err != nil {
		return nil, fmt.Errorf("the database was moved, but %w", err)
	}
	return report, nil
}

func handOver(ctx context.Context, from, to *store.DB, last store.Commit) error {
	mark, err := from.Mark(ctx)
	if err != nil {
		return err
	}
	there, err := to.CommitOf(ctx, last.Size-1)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if copied := mark == store.Moving && there.Checkpoint == last.Checkpoint; !copied {
		if err := from.SetMark(ctx, store.Moving); err != nil {
			return err
		}
		if err := store.Copy(ctx, to, from); errors.Is(err, store.ErrNotEmpty) {
			return errors.Join(fmt.Errorf("nothing was moved: %w", err), from.SetMark(ctx, mark))
		} else if err != nil {
			return fmt.Errorf("the move was cut short, and must be run again: %w", err)
		}
	}
	return from.SetMark(ctx, store.Backup)
}
