package ledger

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/merkle"
	"github.com/waybill-gateway/waybill/controlplane/store"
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

	// reader is the transaction's.
	reader *store.Reader
	// alongside, if set, writes other rows in the same transaction.
	alongside func(store.Tx) error
	// vouches is set if a record was found in an earlier commit. The answer will say
	// that it is durable, so even a draft with no entries waits for the standbys.
	vouches bool

	entries []store.Entry
	leaves  []tlog.Hash
	keys    []index.Keys
	growth  merkle.Growth
}

// commit has fill put a draft together on the newest head, while no other writer
// can move that, and makes it durable. The caller holds the turn.
func (l *Ledger) commit(ctx context.Context, entries int, fill func(*draft) error) (*draft, error) {
	var d *draft
	var made *Head
	var refusal error
	err := l.writer.Write(ctx, func(tx store.Tx) (err error) {
		if d, refusal = l.begin(ctx, tx.Reader, entries); refusal == nil {
			refusal = fill(d)
		}
		if refusal == nil && len(d.entries) == 0 && d.vouches {
			return tx.AwaitStandbys(ctx)
		}
		if refusal != nil || len(d.entries) == 0 {
			return refusal
		}
		made, err = l.store(ctx, tx, d)
		return err
	})
	switch {
	case refusal != nil:
		return nil, refusal
	case err != nil:
		l.unsure.Store(true)
		l.writeFailed.Store(true)
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	case made != nil:
		l.advancing.Lock()
		defer l.advancing.Unlock()
		// On a shared store, a reader may have found this commit first.
		if d.head = made; made.Size > l.head.Load().Size {
			l.publish(made, d.keys)
		}
	}
	return d, nil
}

func (l *Ledger) begin(ctx context.Context, reader *store.Reader, entries int) (*draft, error) {
	head, err := l.settle(ctx, reader)
	if err != nil {
		return nil, err
	}
	if head.damaged {
		return nil, ErrDamaged
	}
	return &draft{
		head: head, time: l.timeAfter(head), version: head.Version, prunedBefore: head.PrunedBefore, reader: reader,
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

// store signs and writes a draft, and returns the head that its commit will make.
func (l *Ledger) store(ctx context.Context, tx store.Tx, d *draft) (*Head, error) {
	d.growth = d.head.edge.Grow(d.leaves)
	tree := d.growth.Tree()
	checkpoint, err := receipt.SignCheckpoint(tree, l.key.signer)
	if err == nil && d.alongside != nil {
		err = d.alongside(tx)
	}
	if err != nil {
		return nil, err
	}
	commit := store.Commit{Size: tree.N, Version: d.version, Time: d.time.UnixNano(), Checkpoint: checkpoint, Hashes: d.growth.StoredHashes()}
	return newHead(commit, d.growth.Edge(), d.prunedBefore), tx.Append(ctx, d.entries, commit)
}
