package evidence

import (
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// entriesPerSignature spaces the signatures that are checked. Each vouches for all
// before it, so the rest only help to place damage.
const entriesPerSignature = 32

// signatures is what a verifier knows of the log's own checkpoints.
type signatures struct {
	// signed is the size of the last tree that a signature vouched for.
	signed int64
	// passedOver are the checkpoints since then.
	passedOver []mark

	// These come from the header, and are judged when the run ends.
	newestErr   error
	consistency []byte
	stray       *int64
}

// A mark is a checkpoint, and the tree that it should be of.
type mark struct {
	checkpoint string
	tree       tlog.Tree
}

// addCheckpoint takes the checkpoint of the tree so far, and reports whether it
// checked its signature.
func (v *verifier) addCheckpoint(checkpoint string) (bool, error) {
	m := mark{checkpoint, v.tree.head()}
	if !v.everySignature && m.tree.N < min(v.signed+entriesPerSignature, v.report.Stop) {
		v.passedOver = append(v.passedOver, m)
		return false, nil
	}
	if !v.vouches(m) {
		return false, cmp.Or(v.checkPassedOver(), v.unsigned(m.tree.N))
	}
	v.signed, v.passedOver = m.tree.N, v.passedOver[:0]
	return true, nil
}

func (v *verifier) vouches(m mark) bool {
	tree, err := openExactly(m.checkpoint, v.key)
	return err == nil && tree == m.tree
}

func (v *verifier) checkPassedOver() error {
	marks := v.passedOver
	v.passedOver = nil
	for _, m := range marks {
		if !v.vouches(m) {
			return v.unsigned(m.tree.N)
		}
		v.signed = m.tree.N
	}
	return nil
}

// unsigned is the damage in a tree of some size that no signature vouches for.
func (v *verifier) unsigned(size int64) error {
	return &Damage{First: min(v.signed, size-1), Last: size - 1, Problem: fmt.Sprintf("no signed checkpoint vouches for the first %d entries as they stand", size)}
}

// savedCheckpoints are those that the log must extend.
type savedCheckpoints struct {
	// unsettled are yet to be compared, smallest first.
	unsettled []tlog.Tree
	// agreed is the size of the largest that the log is known to extend.
	agreed int64
}

func (s *savedCheckpoints) open(checkpoints []string, key note.Verifier) error {
	for _, checkpoint := range checkpoints {
		tree, err := receipt.OpenCheckpoint(checkpoint, key)
		if err != nil {
			return fmt.Errorf("the saved %w", err)
		}
		s.unsettled = append(s.unsettled, tree)
	}
	slices.SortFunc(s.unsettled, func(a, b tlog.Tree) int { return cmp.Compare(a.N, b.N) })
	return nil
}

// pass compares those of the tree's size with it.
func (s *savedCheckpoints) pass(t *tree) error {
	if !slices.ContainsFunc(s.unsettled, func(saved tlog.Tree) bool { return saved.N == t.size }) {
		return nil
	}
	return s.settle(t.head())
}

// settle compares those of one size with a tree that is part of the log.
func (s *savedCheckpoints) settle(known tlog.Tree) error {
	if slices.ContainsFunc(s.unsettled, func(saved tlog.Tree) bool { return saved.N == known.N && saved != known }) {
		return forked(min(s.agreed, known.N-1), known.N)
	}
	if slices.Contains(s.unsettled, known) {
		s.unsettled = slices.DeleteFunc(s.unsettled, func(saved tlog.Tree) bool { return saved == known })
		s.agreed = max(s.agreed, known.N)
	}
	return nil
}

func (s *savedCheckpoints) finish(newest tlog.Tree, start, stop int64) error {
	if err := s.settle(newest); err != nil || len(s.unsettled) == 0 {
		return err
	}
	if largest := s.unsettled[len(s.unsettled)-1]; largest.N > newest.N {
		return damageAt(newest.N, "it is missing: the log ends there, and the saved checkpoint is of %d entries", largest.N)
	}
	return fmt.Errorf("the bundle holds entries %d to %d, and nothing that links them to a checkpoint of %d entries: export it with that checkpoint", start, stop-1, s.unsettled[0].N)
}

func forked(agreed, size int64) error {
	return &Damage{First: agreed, Last: size - 1, Problem: fmt.Sprintf("the log has forked: its first %d entries are not those of the saved checkpoint", size)}
}
