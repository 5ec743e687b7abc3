package evidence

import (
	"bytes"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// addEntries checks a part's entries, and leaves it only the checkpoints whose signatures were checked.
func (v *verifier) addEntries(p *waybillv1.ReadLogResponse) error {
	entries, checkpoints := p.GetEntries(), p.GetCheckpoints()
	v.readings = append(v.readings[:0], make([]reading, len(entries))...)
	inShares(len(entries), shares(), func(_, start, stop int) {
		for i := start; i < stop; i++ {
			v.readings[i].read(entries[i], v.retrial != nil)
		}
	})

	p.Checkpoints = nil
	for i, stored := range entries {
		if err := v.addEntry(stored, &v.readings[i]); err != nil {
			return err
		}
		if len(checkpoints) > 0 && receipt.ClaimedSize(checkpoints[0]) <= v.tree.size {
			checked, err := v.addCheckpoint(checkpoints[0])
			if err != nil {
				return err
			}
			if checked {
				p.Checkpoints = append(p.Checkpoints, checkpoints[0])
			}
			checkpoints = checkpoints[1:]
		}
		if err := v.saved.pass(&v.tree); err != nil {
			return err
		}
	}
	if len(checkpoints) > 0 {
		return v.unsigned(v.tree.size)
	}
	if v.retrial != nil {
		v.retrial.decide()
	}
	if v.Progress != nil {
		v.Progress(v.tree.size-v.report.Start, v.report.Stop-v.report.Start)
	}
	return nil
}

func (v *verifier) addEntry(stored *waybillv1.StoredEntry, r *reading) error {
	index := v.tree.size
	if err := v.checkPlace(index, stored, r); err != nil {
		return err
	}
	v.tree.add(r.hash)
	if len(stored.GetEntry()) == 0 {
		v.report.Pruned++
		return nil
	}
	if v.report.Last = r.committed; v.report.First.IsZero() {
		v.report.First = r.committed
	}
	if index < v.pruning.GetBeforeIndex() && !r.kind.Prunable() {
		v.kept++
	}

	switch r.kind {
	case receipt.ChangeRecord:
		v.report.Changes++
		// What was in force when the run began must be found before this replaces it.
		if err := v.history.resolve(index); err != nil {
			return err
		}
		if err := v.history.apply(r.entry); err != nil {
			return err
		}
	case receipt.ReceiptRecord:
		v.report.Receipts++
		if r.policyVersion != v.history.version {
			return damageAt(index, "it was decided at policy version %d, but the changes before it lead to version %d", r.policyVersion, v.history.version)
		}
	}
	if err := v.history.resolve(index); err != nil {
		return err
	}
	if stored.GetMisfiled() != "" {
		return damageAt(index, "the database does not have %s as this change left it", stored.GetMisfiled())
	}
	if v.retrial == nil || r.kind != receipt.ReceiptRecord {
		return nil
	}
	return v.retrial.add(r, stored.GetAttributes(), &v.history)
}

// checkPlace checks all that one entry can show by itself.
func (v *verifier) checkPlace(index int64, stored *waybillv1.StoredEntry, r *reading) error {
	absent := len(stored.GetEntry()) == 0
	switch {
	case index >= v.report.Stop:
		return damageAt(index, "it lies past the end of the run")
	case !absent && r.wellFormed && r.index != index:
		return damageAt(index, "it is missing or out of place: what stands there says that it is entry %d", r.index)
	case stored.GetAltered():
		return damageAt(index, "it has been altered")
	case stored.GetIndex() != index:
		return damageAt(index, "it is missing or out of place: entry %d stands there", stored.GetIndex())
	case absent && index >= v.pruning.GetBeforeIndex():
		return damageAt(index, "it is missing, and no pruning accounts for that")
	case len(stored.GetLeafHash()) != tlog.HashSize:
		return damageAt(index, "the tree has no hash for it")
	case !bytes.Equal(stored.GetLeafHash(), r.hash[:]):
		return damageAt(index, "it is not what the tree's hash is of")
	case !absent && !r.wellFormed:
		return damageAt(index, "it is not a log entry")
	case !r.attributesFit:
		return damageAt(index, "the groups and claims beside it are not those that it names")
	case !absent && r.committed.Before(v.report.Last):
		return damageAt(index, "its commit time goes back, to %s", r.committed.Format(time.RFC3339Nano))
	}
	return nil
}
