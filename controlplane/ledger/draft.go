package ledger

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/merkle"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// entryOverhead is the most that AppendEntry adds to a record.
const entryOverhead = 40

// A draft is the next commit, while the writer puts it together.
type draft struct {
	// head is what it builds on, and after commit, what it made.
	head *Head
	time time.Time
	// These start as the head's.
	version, prunedBefore int64

	entries []store.Entry
	leaves  []tlog.Hash
	keys    []index.Keys
	growth  merkle.Growth
}

// begin starts a draft. The caller holds the turn.
func (l *Ledger) begin(ctx context.Context, entries int) (*draft, error) {
	head, err := l.settle(ctx)
	if err != nil {
		return nil, err
	}
	if l.damaged {
		return nil, ErrDamaged
	}
	return &draft{
		head: head, time: l.timeAfter(head), version: head.Version, prunedBefore: head.PrunedBefore,
		entries: make([]store.Entry, 0, entries), leaves: make([]tlog.Hash, 0, entries), keys: make([]index.Keys, 0, entries),
	}, nil
}

// timeAfter returns the time of the commit after head, which never goes back.
func (l *Ledger) timeAfter(head *Head) time.Time {
	return time.Unix(0, max(l.now().UnixNano(), head.time.UnixNano()))
}

// add appends a record to a draft and returns its position.
func (l *Ledger) add(d *draft, r *record) int64 {
	position := d.head.Size + int64(len(d.entries))
	leaf := receipt.AppendEntry(make([]byte, 0, len(r.body)+entryOverhead), position, d.time, r.kind, r.body)
	hash := tlog.RecordHash(leaf)
	d.entries = append(d.entries, store.Entry{Position: position, Leaf: leaf, Attributes: r.attributes, Tag: l.key.tag(hash)})
	d.leaves = append(d.leaves, hash)
	d.keys = append(d.keys, r.keys)
	return position
}

// commit makes a draft durable, in one transaction with whatever alongside writes.
func (l *Ledger) commit(ctx context.Context, d *draft, alongside func(store.Tx) error) error {
	d.growth = l.edge.Grow(d.leaves)
	tree := d.growth.Tree()
	checkpoint, err := receipt.SignCheckpoint(tree, l.key.signer)
	if err != nil {
		return err
	}
	commit := store.Commit{Size: tree.N, Version: d.version, Time: d.time.UnixNano(), Checkpoint: checkpoint, Hashes: d.growth.StoredHashes()}
	err = l.writer.Write(ctx, func(tx store.Tx) error {
		if err := alongside(tx); err != nil {
			return err
		}
		return tx.Append(ctx, d.entries, commit)
	})
	if err != nil {
		l.unsure.Store(true)
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	l.edge = d.growth.Edge()
	l.index.Add(d.keys...)
	d.head = l.publish(commit, d.prunedBefore)
	return nil
}

// alone starts a commit that holds one admin's record, and has finish complete it.
func (l *Ledger) alone(ctx context.Context, kind receipt.Record, done proto.Message, finish func(d *draft, position int64) error) error {
	body, err := proto.Marshal(done)
	if err != nil {
		return err
	}
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	d, err := l.begin(ctx, 1)
	if err != nil {
		return err
	}
	return finish(d, l.add(d, &record{kind: kind, body: body, keys: index.KeysOf(nil, nil)}))
}

// Amend logs a change, in one transaction with the rows that write stores for it.
// From that commit on, a receipt decided on an older version is turned back. The
// change's version must be the next one.
func (l *Ledger) Amend(ctx context.Context, change *waybillv1.Change, write func(store.Tx) error) error {
	return l.alone(ctx, receipt.ChangeRecord, change, func(d *draft, position int64) error {
		if d.version++; d.version != change.GetVersion() {
			return fmt.Errorf("%w: the next version is %d, not %d", ErrUnavailable, d.version, change.GetVersion())
		}
		return l.commit(ctx, d, func(tx store.Tx) error {
			if err := tx.MarkChange(ctx, position, d.version); err != nil {
				return err
			}
			return write(tx)
		})
	})
}

// NoteRefusal logs a refused call among the admins' entries.
func (l *Ledger) NoteRefusal(ctx context.Context, call *waybillv1.RefusedCall) error {
	return l.alone(ctx, receipt.RefusedRecord, call, func(d *draft, position int64) error {
		return l.commit(ctx, d, func(tx store.Tx) error { return tx.MarkKept(ctx, position) })
	})
}
