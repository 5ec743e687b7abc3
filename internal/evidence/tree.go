package evidence

import (
	"encoding/base64"
	"errors"
	"math/bits"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A tree is an RFC 6962 tree as the roots of its whole subtrees, largest first.
type tree struct {
	size  int64
	peaks []tlog.Hash
}

func (t *tree) add(leaf tlog.Hash) {
	for range bits.TrailingZeros64(^uint64(t.size)) {
		last := len(t.peaks) - 1
		leaf, t.peaks = tlog.NodeHash(t.peaks[last], leaf), t.peaks[:last]
	}
	t.size, t.peaks = t.size+1, append(t.peaks, leaf)
}

// head returns the size and root of a tree that is not empty.
func (t *tree) head() tlog.Tree {
	root := t.peaks[len(t.peaks)-1]
	for _, peak := range slices.Backward(t.peaks[:len(t.peaks)-1]) {
		root = tlog.NodeHash(peak, root)
	}
	return tlog.Tree{N: t.size, Hash: root}
}

// openExactly opens a checkpoint that is byte for byte as the log signed it. A
// signed note may otherwise carry more signatures, and so any text.
func openExactly(checkpoint string, key note.Verifier) (tlog.Tree, error) {
	signature := checkpoint[strings.LastIndexByte(checkpoint, ' ')+1:]
	if _, err := base64.StdEncoding.Strict().DecodeString(signature); err != nil || strings.Count(checkpoint, "\n") != 5 {
		return tlog.Tree{}, errors.New("checkpoint is not as the log wrote it")
	}
	return receipt.OpenCheckpoint(checkpoint, key)
}
