package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math/bits"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A verifier checks one run, a part at a time. This file has what begins and ends a
// run; entries.go has the checks of each entry.
type verifier struct {
	Options
	// everySignature has each checkpoint's signature checked, and not a sample.
	everySignature bool
	// retrial is nil unless calls are to be decided again.
	retrial *retrial
	// whole has the run be all of the log.
	whole bool
	// indexDamage is the first that the controller reported.
	indexDamage string

	report Report
	key    note.Verifier
	newest tlog.Tree
	// pruning is the newest, or nil, and kept counts the entries that it had to leave.
	pruning *waybillv1.Pruning
	kept    int64

	tree    tree
	history history
	signatures
	saved savedCheckpoints

	readings []reading
}

// run verifies parts, and hands each to keep, if that is set, with only the
// checkpoints whose signatures were checked.
func (v *verifier) run(parts iter.Seq2[part, error], keep func(part) error) (*Report, error) {
	for p, err := range parts {
		if err == nil {
			err = v.add(p)
		}
		if err == nil && keep != nil {
			err = keep(p)
		}
		if err != nil {
			return nil, v.earliest(err)
		}
	}
	if err := v.finish(); err != nil {
		return nil, v.earliest(err)
	}
	return &v.report, nil
}

// earliest returns err, unless there is damage before it that is not yet reported.
func (v *verifier) earliest(err error) error {
	if errors.Is(err, errCutShort) && v.tree.size < v.report.Stop {
		err = damageAt(v.tree.size, "it is missing: %v", err)
	} else if errors.Is(err, errRepacked) {
		err = cmp.Or(v.finish(), err)
	}
	if _, ok := errors.AsType[*Damage](err); ok {
		if earlier := v.checkPassedOver(); earlier != nil {
			return earlier
		}
	}
	return err
}

func (v *verifier) add(p part) error {
	if (v.key == nil) != (p.GetHeader() != nil) {
		return errors.New("a run must have one header, before all else")
	}
	if p.GetHeader() != nil {
		return v.begin(p.GetHeader())
	}
	if p.link != nil {
		return v.addLink(p.link)
	}
	for _, proof := range p.GetEarlierChanges() {
		entry, ok := v.proven(proof)
		if !ok || entry.GetChange() == nil || entry.GetIndex() >= v.report.Start {
			return fmt.Errorf("the change after policy version %d, from before the run, is not the log's", v.history.version)
		}
		if err := v.history.apply(entry); err != nil {
			return err
		}
	}
	for _, body := range p.GetResources() {
		if err := v.history.offer(body); err != nil {
			return err
		}
	}
	v.indexDamage = cmp.Or(v.indexDamage, p.GetIndexDamage())
	return v.addEntries(p.ReadLogResponse)
}

func (v *verifier) begin(header *waybillv1.LogHeader) error {
	if v.Key != "" && v.Key != header.GetLogKey() {
		return fmt.Errorf("this log names the key %s, not the one given", header.GetLogKey())
	}
	key, err := note.NewVerifier(header.GetLogKey())
	if err != nil {
		return fmt.Errorf("read the log's key: %w", err)
	}
	start, stop := header.GetStart(), header.GetStop()
	if start < 0 || stop <= start {
		return errors.New("there are no entries in that range")
	}
	v.key, v.stray = key, header.StrayIndex
	v.report = Report{Key: header.GetLogKey(), Checkpoint: header.GetCheckpoint(), Start: start, Stop: stop}
	v.tree, v.signed = tree{size: start, peaks: receipt.SplitHashes(header.GetEdge())}, start
	if len(v.tree.peaks) != bits.OnesCount64(uint64(start)) {
		return errors.New("the hashes of the log before the run are missing")
	}
	// A bad newest checkpoint is reported last, since the entries may show where the damage begins.
	v.newest, v.newestErr = openExactly(header.GetCheckpoint(), key)
	v.report.Size, v.consistency = v.newest.N, header.GetConsistency()

	if header.GetPruning() != nil {
		entry, ok := v.proven(header.GetPruning())
		if v.pruning = entry.GetPruning(); !ok || v.pruning == nil {
			return errors.New("the record of the last pruning is not the log's")
		}
	}
	if err := v.saved.open(v.Saved, key); err != nil || start == 0 {
		return err
	}
	return v.saved.pass(&v.tree)
}

// proven returns the entry in a proof whose path leads to the newest checkpoint.
func (v *verifier) proven(proof *waybillv1.Proof) (*waybillv1.Entry, bool) {
	entry := new(waybillv1.Entry)
	return entry, proof.GetCheckpoint() == "" && proto.Unmarshal(proof.GetEntry(), entry) == nil &&
		tlog.CheckRecord(receipt.SplitHashes(proof.GetPath()), v.newest.N, v.newest.Hash, entry.GetIndex(), tlog.RecordHash(proof.GetEntry())) == nil
}

func (v *verifier) addLink(link *waybillv1.Proof) error {
	older, err := openExactly(link.GetCheckpoint(), v.key)
	if err != nil || len(link.GetEntry()) > 0 {
		return errors.New("a link from an older checkpoint is not the log's")
	}
	if !receipt.Extends(v.newest, older, link.GetPath()) {
		return forked(0, older.N)
	}
	return v.saved.settle(older)
}

func (v *verifier) finish() error {
	switch size := v.tree.size; {
	case v.key == nil:
		return errors.New("the run has no header")
	case size < v.report.Stop:
		return damageAt(size, "it is missing: the run stops before its end, at %d entries", v.report.Stop)
	case v.signed != size:
		return v.unsigned(size)
	case v.newestErr != nil:
		return fmt.Errorf("the newest %w", v.newestErr)
	case !receipt.Extends(v.newest, v.tree.head(), v.consistency):
		return errors.New("the newest checkpoint does not follow from the run: the log has forked, or the proof is altered")
	case v.stray != nil:
		return damageAt(*v.stray, "the database holds it, but no commit added it")
	case v.whole && (v.report.Start > 0 || size < v.newest.N):
		return fmt.Errorf("the controller sent only entries %d to %d of a log of %d", v.report.Start, size-1, v.newest.N)
	case v.report.Start == 0 && size >= v.pruning.GetBeforeIndex() && v.kept != v.pruning.GetKept():
		return &Damage{Last: v.pruning.GetBeforeIndex() - 1, Problem: fmt.Sprintf("pruning had to leave %d of them, and %d are there", v.pruning.GetKept(), v.kept)}
	}
	if err := v.saved.finish(v.newest, v.report.Start, v.report.Stop); err != nil {
		return err
	}
	if v.retrial != nil {
		v.report.Decisions = &v.retrial.Decisions
	}
	// A bundle holds nothing of the index, so damage to that stops no export.
	if err := v.history.finish(v.report.Stop - 1); err != nil || v.indexDamage == "" || !v.whole {
		return err
	}
	return fmt.Errorf("the log is intact, but its searches and proofs cannot be trusted: %s", v.indexDamage)
}
