package store

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
)

func TestACommitOutlastsACrashWhateverTheServersDefaults(t *testing.T) {
	t.Parallel()
	server := postgres.Own(t, "synchronous_commit = off", "wal_writer_delay = 10s", "default_transaction_isolation = serializable")
	db, ctx := open(t, must.Get(server.NewDatabase(t.Context()))), t.Context()
	for position := range int64(3) {
		must.Do(db.Write(ctx, func(tx Tx) error { return tx.MarkKept(ctx, position) }))
	}
	must.Do(server.Crash())
	if _, err := db.CountChanges(ctx, 0, 9); !errors.Is(err, ErrUnreachable) {
		t.Errorf("with the server down: %v", err)
	}
	must.Do(server.Start())
	must.Do(db.Write(ctx, func(tx Tx) error { return tx.MarkKept(ctx, 3) }))
	if count := must.Get(db.CountChanges(ctx, 0, 9)); count != 4 {
		t.Errorf("%d rows of 4 are left", count)
	}
}

func TestAWriterThatStallsLosesTheLockAndItsTransaction(t *testing.T) {
	t.Parallel()
	location, ctx := postgres.URL(t), t.Context()
	stalled, other := open(t, location), open(t, location)
	err := stalled.Write(ctx, func(tx Tx) error {
		must.Do(tx.MarkKept(ctx, 1))
		must.Get(tx.CountChanges(ctx, 0, 9))
		must.Do(other.Write(ctx, func(tx Tx) error { return tx.MarkKept(ctx, 2) }))
		return nil
	})
	if positions := must.Get(stalled.NewestChanges(ctx, 0, 9, 9)); !errors.Is(err, ErrUnreachable) || len(positions) != 1 || positions[0] != 2 {
		t.Errorf("stored %v after %v", positions, err)
	}
}

func TestTwoSlowWritersDoNotEndEachOtherForEver(t *testing.T) {
	t.Parallel()
	location := postgres.URL(t)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var writers sync.WaitGroup
	for position, db := range []*DB{open(t, location), open(t, location)} {
		writers.Go(func() {
			for ctx.Err() == nil && db.Write(ctx, func(tx Tx) error {
				time.Sleep(1500 * time.Millisecond)
				return tx.MarkKept(ctx, int64(position))
			}) != nil {
				t.Log("writer", position, "lost its transaction")
			}
			stop()
		})
	}
	if writers.Wait(); errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Error("neither writer ever committed")
	}
}

func TestAWriteNotifiesTheOthers(t *testing.T) {
	t.Parallel()
	location, ctx := postgres.URL(t), t.Context()
	writer, listener := open(t, location), open(t, location).engine.(*postgresEngine)
	heard := make(chan struct{}, 1000)
	listener.watchers.Go(func() { listener.listen(ctx, func() { heard <- struct{}{} }) })
	for position := int64(0); len(heard) == 0; position++ {
		must.Do(writer.Write(ctx, func(tx Tx) error { return tx.MarkKept(ctx, position) }))
	}
}
