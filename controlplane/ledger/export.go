package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/controlplane/merkle"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A part of an export holds up to this many entries, or about this many bytes.
const (
	entriesPerPart = 4096
	bytesPerPart   = 1 << 20
)

// An export sends a run as LogService.ReadLog describes. Each part is read in short
// queries of its own, so a slow reader holds nothing open. Damage is passed on as it
// is found, with a gap for whatever is missing: naming it is the verifier's job.
type export struct {
	*Ledger
	head *Head
	send func(*waybillv1.ReadLogResponse) error

	// part is the next to send, and partBytes roughly its size.
	part      *waybillv1.ReadLogResponse
	partBytes int
}

// Export sends a run of the log, with all that verifying it takes.
func (l *Ledger) Export(ctx context.Context, head *Head, run Run, send func(*waybillv1.ReadLogResponse) error) error {
	e := &export{Ledger: l, head: head, send: send, part: new(waybillv1.ReadLogResponse)}
	header, err := e.header(ctx, run)
	if err != nil {
		return err
	}
	if err := send(&waybillv1.ReadLogResponse{Header: header}); err != nil {
		return err
	}
	if err := e.earlier(ctx, run.Start); err != nil {
		return err
	}
	for run.Start < run.Stop {
		if run.Start, err = e.entries(ctx, run.Start, min(run.Stop, run.Start+entriesPerPart)); err != nil {
			return err
		}
	}
	return nil
}

// unlessDamage returns err, unless it only says that the log is damaged.
func unlessDamage(err error) error {
	if errors.Is(err, ErrDamaged) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

func (e *export) header(ctx context.Context, run Run) (*waybillv1.LogHeader, error) {
	header := &waybillv1.LogHeader{Checkpoint: e.head.Checkpoint, LogKey: e.Key(), Start: run.Start, Stop: run.Stop}
	edge, err := merkle.ReadEdge(run.Start, e.hashes(ctx))
	if unlessDamage(err) != nil {
		return nil, err
	}
	header.Edge = join(edge.Peaks())
	if header.Consistency, err = e.ProveConsistency(ctx, e.head, run.Stop, e.head.Size); unlessDamage(err) != nil {
		return nil, err
	}
	if header.StrayIndex, err = e.reader.StrayEntry(ctx); err != nil {
		return nil, err
	}
	pruning, err := e.reader.LastPruning(ctx)
	switch {
	case err != nil || pruning.Before == 0:
	case pruning.Position >= e.head.Size:
		err = errPrunedMeanwhile
	default:
		header.Pruning, err = e.prove(ctx, pruning.Position)
	}
	return header, err
}

var errPrunedMeanwhile = fmt.Errorf("the rest is %w: the log was pruned during this read, so read it again", ErrOutOfRange)

func (e *export) prove(ctx context.Context, position int64) (*waybillv1.Proof, error) {
	row, rowErr := e.reader.Entry(ctx, position)
	path, pathErr := e.path(ctx, e.head.Size, position)
	return &waybillv1.Proof{Entry: row.Leaf, Path: path}, errors.Join(unlessDamage(rowErr), unlessDamage(pathErr))
}

// earlier sends the changes before a position, and the resources that they left.
func (e *export) earlier(ctx context.Context, start int64) error {
	if start == 0 {
		return nil
	}
	positions, err := e.reader.ChangesBefore(ctx, start)
	if err != nil {
		return err
	}
	for _, position := range positions {
		proof, err := e.prove(ctx, position)
		if err != nil {
			return err
		}
		e.part.EarlierChanges = append(e.part.EarlierChanges, proof)
		if err := e.grow(len(proof.GetEntry()) + len(proof.GetPath())); err != nil {
			return err
		}
	}
	commit, err := e.reader.CommitOf(ctx, start-1)
	if unlessDamage(err) != nil {
		return err
	}
	if err := e.resources(ctx, 0, commit.Version); err != nil {
		return err
	}
	return e.flush()
}

// resources adds the bodies that turn the configuration at one version into that at another.
func (e *export) resources(ctx context.Context, from, to int64) error {
	rows, err := e.reader.ResourcesChanged(ctx, from, to)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if row.Body != nil {
			e.part.Resources = append(e.part.Resources, row.Body)
			if err := e.grow(len(row.Body)); err != nil {
				return err
			}
		}
	}
	return nil
}

// entries sends the first entries in [start, stop), and returns the position after them.
func (e *export) entries(ctx context.Context, start, stop int64) (int64, error) {
	rows, err := e.reader.Entries(ctx, start, stop)
	if err != nil {
		return 0, err
	}
	if len(rows) > 0 {
		stop = rows[len(rows)-1].Position + 1
	}
	if now, err := e.Head(ctx); err != nil {
		return 0, err
	} else if now.PrunedBefore > max(start, e.head.PrunedBefore) {
		return 0, errPrunedMeanwhile
	}
	// The commit before tells which version the first entry found in force.
	commits, err := e.reader.Commits(ctx, start-1, stop)
	if err != nil {
		return 0, err
	}

	entries, addedBy := make([]waybillv1.StoredEntry, stop-start), make([]*store.Commit, stop-start)
	var checkpoints []string
	version, next := int64(0), start
	for i, commit := range commits {
		if commit.Version != version && (i > 0 || start == 0) {
			if err := e.resources(ctx, version, commit.Version); err != nil {
				return 0, err
			}
		}
		version = commit.Version
		for ; next < min(stop, commit.Size); next++ {
			entries[next-start].LeafHash, addedBy[next-start] = hashIn(commit, tlog.StoredHashIndex(0, next)), &commits[i]
		}
		if commit.Size > start && commit.Size <= stop {
			checkpoints = append(checkpoints, commit.Checkpoint)
		}
	}
	if e.part.IndexDamage, err = e.unlisted(ctx, rows); err != nil {
		return 0, err
	}
	for _, row := range rows {
		if err := e.describe(ctx, &entries[row.Position-start], row, addedBy[row.Position-start]); err != nil {
			return 0, err
		}
	}
	e.part.Checkpoints, e.part.Entries = checkpoints, make([]*waybillv1.StoredEntry, len(entries))
	for i := range entries {
		entries[i].Index, e.part.Entries[i] = start+int64(i), &entries[i]
	}
	return stop, e.flush()
}

// describe fills in an entry from its row, and holds it to the copies of its time and
// version in its commit, which searches and replicas go by.
func (e *export) describe(ctx context.Context, entry *waybillv1.StoredEntry, row store.Entry, commit *store.Commit) (err error) {
	entry.Entry, entry.Attributes = row.Leaf, row.Attributes
	if entry.Altered = !e.key.wrote(row); entry.LeafHash == nil {
		return nil // Its commit is missing.
	}
	entry.Altered = entry.Altered || !receipt.IsAt(row.Leaf, row.Position, time.Unix(0, commit.Time))
	if receipt.RecordOf(row.Leaf) != receipt.ChangeRecord {
		return nil
	}
	if decoded, damage := e.decode(row); damage == nil {
		entry.Altered = entry.Altered || decoded.GetChange().GetVersion() != commit.Version
		entry.Misfiled, err = e.misfiled(ctx, decoded.GetChange())
	}
	return err
}

// grow notes that the part has grown, and sends it if it is full.
func (e *export) grow(bytes int) error {
	if e.partBytes += bytes; e.partBytes < bytesPerPart {
		return nil
	}
	return e.flush()
}

func (e *export) flush() error {
	part := e.part
	e.part, e.partBytes = new(waybillv1.ReadLogResponse), 0
	return e.send(part)
}
