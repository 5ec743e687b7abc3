package store

import (
	"context"
	"crypto/rand"
)

// probeBytes is about what a busy gateway's commit takes.
const probeBytes = 256 << 10

// Probe finds out whether w has room for a commit, and leaves nothing behind.
func Probe(ctx context.Context, w Writer) error {
	filler := make([]byte, probeBytes)
	_, _ = rand.Read(filler) // so that it cannot be compressed
	err := w.Write(ctx, func(tx Tx) error {
		return tx.exec(ctx, `INSERT INTO probe (id, filler) VALUES (0, $1) ON CONFLICT (id) DO UPDATE SET filler = excluded.filler`, filler)
	})
	if err != nil {
		return err
	}
	return w.Write(ctx, func(tx Tx) error { return tx.exec(ctx, `DELETE FROM probe`) })
}
