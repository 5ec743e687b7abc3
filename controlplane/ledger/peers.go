package ledger

import (
	"context"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/store"
)

// keepUp follows the other controllers' commits, so that those who wait for one are woken.
func (l *Ledger) keepUp(ctx context.Context) {
	news := l.writer.Watch(ctx)
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-news:
		}
		_, err := l.Head(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && !failing:
			l.logger.Error("cannot follow the log; refusing every call until it can", "error", err)
		case err == nil && failing:
			l.logger.Info("following the log again")
		}
		failing = err != nil
	}
}

// catchUp brings memory up to what other controllers have committed.
func (l *Ledger) catchUp(ctx context.Context, reader *store.Reader) (*Head, error) {
	known := l.head.Load()
	last, err := lastCommit(ctx, reader)
	if err != nil {
		return nil, err
	} else if last.Checkpoint == known.Checkpoint {
		return known, nil
	}
	l.advancing.Lock()
	defer l.advancing.Unlock()
	if last.Size > known.Size {
		if head := l.head.Load(); head.Size >= last.Size {
			return head, nil
		}
		if head, err := l.follow(ctx, reader, last); head != nil || err != nil {
			return head, err
		}
	}
	return l.reload(ctx, reader)
}

// follow advances to a commit in one query, if the entries since the head are few,
// whole, and lead to its checkpoint. Otherwise it returns nil. The caller holds advancing.
func (l *Ledger) follow(ctx context.Context, reader *store.Reader, last store.Commit) (*Head, error) {
	head := l.head.Load()
	rows, err := reader.Entries(ctx, head.Size, last.Size)
	if err != nil || head.damaged || head.Size+int64(len(rows)) != last.Size {
		return nil, err
	}
	leaves, keys, prunedBefore := make([]tlog.Hash, len(rows)), make([]index.Keys, len(rows)), head.PrunedBefore
	for i, row := range rows {
		entry := l.indexable(row)
		if entry == nil {
			return nil, nil
		}
		leaves[i], keys[i] = tlog.RecordHash(row.Leaf), index.KeysOf(entry.Entry, row.Attributes)
		prunedBefore = max(prunedBefore, entry.GetPruning().GetBeforeIndex())
	}
	growth := head.edge.Grow(leaves)
	if !l.signed(last, growth.Tree()) {
		return nil, nil
	}
	return l.publish(newHead(last, growth.Edge(), prunedBefore), keys), nil
}
