package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// Advisory locks have two keys. The first is "wayb", and the second names the lock.
	lockSpace = "2002876770"
	writeLock = "0"

	lockNotAvailable = "55P03"
	// maxSetbacks keeps a controller's patience under the idle time-out.
	maxSetbacks = 4

	// A pipeline is sent once it has this many statements, or about this many bytes.
	maxPipelined      = 1024
	maxPipelinedBytes = 4 << 20
)

// beginWriting takes the lock that makes transactions serial. The idle time-out is
// for a holder that evictStalled has no right to end.
const beginWriting = `BEGIN;
	SET LOCAL idle_in_transaction_session_timeout = '30s';
	SET LOCAL lock_timeout = '200ms';
	SELECT pg_advisory_xact_lock(` + lockSpace + `, ` + writeLock + `);
	SET LOCAL lock_timeout = 0`

// evictStalled ends the session that holds the lock, and so its transaction, if it has
// waited $1 seconds for its controller. One that waits for the disk is left alone.
// No time-out of the server's covers a client that stalls in the middle of a message.
const evictStalled = `SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE locktype = 'advisory' AND granted AND classid = ` + lockSpace + ` AND objid = ` + writeLock + ` AND database = datid
	AND datname = current_database() AND usename = session_user
	AND wait_event_type = 'Client' AND state_change < clock_timestamp() - make_interval(secs => $1)`

// A postgresTx holds its statements back until a query or the commit, and then
// sends them all in one round trip.
type postgresTx struct {
	*postgresEngine
	pipeline       pgx.Batch
	pipelinedBytes int
	wrote          bool
}

func (e *postgresEngine) begin(ctx context.Context) (transaction, error) {
	tx := &postgresTx{postgresEngine: e}
	err := bounded(ctx, func(ctx context.Context) error {
		reused := e.writer != nil && !e.writer.IsClosed()
		err := tx.lock(ctx)
		if reused && lost(err) {
			err = tx.lock(ctx)
		}
		return err
	})
	return tx, err
}

func (tx *postgresTx) lock(ctx context.Context) (err error) {
	if tx.writer != nil && tx.writer.IsClosed() {
		tx.setbacks = min(tx.setbacks+1, maxSetbacks)
	}
	if tx.writer == nil || tx.writer.IsClosed() {
		if tx.writer, err = pgx.ConnectConfig(ctx, tx.config); err != nil {
			return err
		}
	}
	for {
		if _, err = tx.writer.Exec(ctx, beginWriting); err == nil {
			return nil
		}
		tx.rollback()
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != lockNotAvailable {
			return err
		}
		if _, err := tx.writer.Exec(ctx, evictStalled, 1<<tx.setbacks); err != nil {
			return fmt.Errorf("wait for the write lock: %w", err)
		}
	}
}

func (tx *postgresTx) exec(ctx context.Context, query string, args []any) error {
	tx.wrote = true
	if len(args) == 0 {
		// This may be a script, or make a table that later statements are prepared against.
		return tx.after(ctx, func(ctx context.Context) error {
			_, err := tx.writer.Exec(ctx, query)
			return err
		})
	}
	tx.pipeline.Queue(query, args...)
	for _, arg := range args {
		if blob, ok := arg.([]byte); ok {
			tx.pipelinedBytes += len(blob)
		}
	}
	if tx.pipeline.Len() < maxPipelined && tx.pipelinedBytes < maxPipelinedBytes {
		return nil
	}
	return bounded(ctx, tx.flush)
}

func (tx *postgresTx) flush(ctx context.Context) error {
	if tx.pipeline.Len() == 0 {
		return nil
	}
	defer func() { tx.pipeline, tx.pipelinedBytes = pgx.Batch{}, 0 }()
	return tx.writer.SendBatch(ctx, &tx.pipeline).Close()
}

// after runs an exchange once the statements before it have run.
func (tx *postgresTx) after(ctx context.Context, exchange func(context.Context) error) error {
	return bounded(ctx, func(ctx context.Context) error {
		if err := tx.flush(ctx); err != nil {
			return err
		}
		return exchange(ctx)
	})
}

func (tx *postgresTx) query(ctx context.Context, query string, args, targets []any, visit func() bool) error {
	return tx.after(ctx, func(ctx context.Context) error {
		return postgresSession{tx.writer}.query(ctx, query, args, targets, visit)
	})
}

func (tx *postgresTx) commit(ctx context.Context) error {
	if tx.wrote {
		tx.pipeline.Queue(`SELECT pg_notify('`+channel+`', $1)`, tx.id)
	}
	tx.pipeline.Queue(`COMMIT`).Exec(func(tag pgconn.CommandTag) error {
		if tag.String() != "COMMIT" {
			return pgx.ErrTxCommitRollback
		}
		tx.setbacks = 0
		return nil
	})
	return bounded(ctx, tx.flush)
}

// rollback hangs up if it gets no answer, which rolls back as well.
func (tx *postgresTx) rollback() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if _, err := tx.writer.Exec(ctx, `ROLLBACK`); err != nil {
		hangUp(tx.writer)
	}
}

// AwaitStandbys makes a transaction that writes nothing wait for synchronous standbys
// as one that writes does. PostgreSQL shows a commit that they lack if its own wait
// was cut short, as by a restart.
func (tx Tx) AwaitStandbys(ctx context.Context) error {
	if _, replicated := tx.transaction.(*postgresTx); !replicated {
		return nil
	}
	return tx.exec(ctx, `UPDATE `+versionTable+` SET version = version WHERE version = $1`, 1)
}
