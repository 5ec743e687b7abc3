package store

import (
	"context"
	"hash/crc32"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// channel is notified by each transaction that writes.
	channel = "waybill"
	// pollInterval is the longest that a lost notification delays a watcher.
	pollInterval = 500 * time.Millisecond
)

func (e *postgresEngine) watch(ctx context.Context) <-chan struct{} {
	news := make(chan struct{}, 1)
	signal := func() {
		select {
		case news <- struct{}{}:
		default:
		}
	}
	everyInterval := func(do func()) {
		for ctx.Err() == nil {
			do()
			select {
			case <-ctx.Done():
			case <-time.After(pollInterval):
			}
		}
	}
	e.watchers.Go(func() { everyInterval(signal) })
	e.watchers.Go(func() { everyInterval(func() { e.listen(ctx, signal) }) })
	return news
}

// listen passes on the other controllers' notifications until its connection fails.
// That needs no report, since polling goes on and meets the same fault.
func (e *postgresEngine) listen(ctx context.Context, signal func()) {
	conn, err := pgx.ConnectConfig(ctx, e.config)
	if err != nil {
		return
	}
	defer hangUp(conn)
	if _, err := conn.Exec(ctx, `SET idle_session_timeout = 0; LISTEN `+channel); err != nil {
		return
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return
		}
		if notification.Payload != e.id {
			signal()
		}
	}
}

// alone holds a lock on a connection of its own, which the server ends if the job
// is not done in half a minute.
func (e *postgresEngine) alone(ctx context.Context, name string, job func() error) error {
	var conn *pgx.Conn
	err := bounded(ctx, func(ctx context.Context) (err error) {
		if conn, err = pgx.ConnectConfig(ctx, e.config); err == nil {
			_, err = conn.Exec(ctx, `SET idle_session_timeout = '30s'; SET lock_timeout = 0; SET statement_timeout = 0`)
		}
		return err
	})
	if conn != nil {
		defer hangUp(conn)
	}
	if err != nil {
		return err
	}
	// The key is odd, so never writeLock.
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(`+lockSpace+`, $1)`, int32(crc32.ChecksumIEEE([]byte(name))|1)); err != nil {
		return err
	}
	return job()
}
