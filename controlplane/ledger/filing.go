package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/merkle"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// misfiled names a resource whose row at a change's version is not as the change
// left it, or returns "". `waybill get` shows those rows, and a verifier sees only
// their bodies: not a deletion that was slipped in or taken out.
func (l *Ledger) misfiled(ctx context.Context, change *waybillv1.Change) (string, error) {
	version, from := change.GetVersion(), receipt.VersionBefore(change)
	if from == 0 {
		from = math.MinInt64 // No row is older than the first change.
	}
	rows, err := l.reader.ResourcesChanged(ctx, from, version)
	if err != nil {
		return "", err
	}
	unclaimed := make(map[resource.Key]store.Resource, len(rows))
	for _, row := range rows {
		unclaimed[resource.Key{Kind: row.Kind, Name: row.Name}] = row
	}
	kinds := resource.Kinds()
	for _, changed := range change.GetResources() {
		key := resource.KeyOf(changed.GetRef())
		if !slices.Contains(kinds, key.Kind) { // a secret or a token
			continue
		}
		want := store.Resource{Version: version}
		if changed.GetDigest() != "" {
			earlier, err := l.reader.ResourceAt(ctx, version-1, key.Kind, key.Name)
			if unlessDamage(err) != nil {
				return "", err
			}
			if want.Created = earlier.Created; earlier.Body == nil {
				want.Created = version
			}
		}
		row, digest := unclaimed[key], ""
		if row.Body != nil {
			digest = receipt.Digest(row.Body)
		}
		if row.Version != want.Version || row.Created != want.Created || digest != changed.GetDigest() {
			return key.String(), nil
		}
		delete(unclaimed, key)
	}
	for key := range unclaimed {
		return key.String(), nil
	}
	return "", nil
}

// unlisted describes the first admin's entry among rows that the list of them leaves out, or returns "".
func (l *Ledger) unlisted(ctx context.Context, rows []store.Entry) (string, error) {
	if len(rows) == 0 {
		return "", nil
	}
	start, stop := rows[0].Position, rows[len(rows)-1].Position+1
	listed, err := l.reader.NewestChanges(ctx, start, stop, int(stop-start))
	if err != nil {
		return "", err
	}
	for _, row := range rows {
		if !receipt.RecordOf(row.Leaf).Prunable() && !slices.Contains(listed, row.Position) {
			return fmt.Sprintf("the table changes leaves out entry %d", row.Position), nil
		}
	}
	return "", nil
}

// ExportChecked is Export, followed by any flaw in what the log is searched and proved by.
// No entry shows one, and no checkpoint covers it.
func (l *Ledger) ExportChecked(ctx context.Context, head *Head, run Run, send func(*waybillv1.ReadLogResponse) error) error {
	if err := l.Export(ctx, head, run, send); err != nil {
		return err
	}
	_, historyErr := l.History(ctx, 0, head.Version)
	_, pruningErr := l.lastPruning(ctx, l.reader)
	err := cmp.Or(historyErr, pruningErr, l.checkCommits(ctx, head), l.index.Verify(ctx))
	if errors.Is(err, ErrDamaged) || errors.Is(err, index.ErrDamaged) {
		return send(&waybillv1.ReadLogResponse{IndexDamage: strings.TrimPrefix(err.Error(), ErrDamaged.Error()+": ")})
	}
	return err
}

// checkCommits checks what an export cannot hold to an entry. A time is found by
// halving, so that of a pruned entry can hide others; and proofs come from the stored nodes.
func (l *Ledger) checkCommits(ctx context.Context, head *Head) error {
	var last store.Commit
	var edge merkle.Edge
	for last.Size < head.Size {
		commits, err := l.reader.Commits(ctx, last.Size, min(last.Size+entriesPerPart, head.Size))
		if err != nil || len(commits) == 0 {
			return cmp.Or(err, ErrDamaged)
		}
		for _, commit := range commits {
			if commit.Time < last.Time || commit.Version < last.Version || !edge.Follow(commit.Size, commit.Hashes) {
				return fmt.Errorf("%w: the table commits has been altered at entry %d", ErrDamaged, last.Size)
			}
			last = commit
		}
	}
	return nil
}
