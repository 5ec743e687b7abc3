package receipt

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// SignCheckpoint returns tree as a C2SP checkpoint, whose origin is the key's name.
func SignCheckpoint(tree tlog.Tree, key note.Signer) (string, error) {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", key.Name(), tree.N, tree.Hash)}, key)
	return string(signed), err
}

// OpenCheckpoint returns the tree in a checkpoint that key signed.
func OpenCheckpoint(checkpoint string, key note.Verifier) (tlog.Tree, error) {
	opened, err := note.Open([]byte(checkpoint), note.VerifierList(key))
	if err != nil {
		return tlog.Tree{}, fmt.Errorf("checkpoint is not signed by the log's key: %w", err)
	}
	lines := strings.Split(opened.Text, "\n")
	if len(lines) < 4 || lines[0] != key.Name() {
		return tlog.Tree{}, errors.New("checkpoint is not of this log")
	}
	size, sizeErr := strconv.ParseUint(lines[1], 10, 63)
	root, rootErr := tlog.ParseHash(lines[2])
	if err := errors.Join(sizeErr, rootErr); err != nil {
		return tlog.Tree{}, fmt.Errorf("malformed checkpoint: %w", err)
	}
	return tlog.Tree{N: int64(size), Hash: root}, nil
}

// ClaimedSize returns the size that a checkpoint states, signed or not, or else 0.
func ClaimedSize(checkpoint string) int64 {
	_, rest, _ := strings.Cut(checkpoint, "\n")
	line, _, _ := strings.Cut(rest, "\n")
	size, _ := strconv.ParseUint(line, 10, 63)
	return int64(size)
}

// Extends reports whether a consistency proof shows newer to hold all of older.
func Extends(newer, older tlog.Tree, proof []byte) bool {
	return tlog.CheckTree(SplitHashes(proof), newer.N, newer.Hash, older.N, older.Hash) == nil
}

// SplitHashes reads hashes that are joined together. A piece of one at the end
// becomes a zero hash, which no proof survives.
func SplitHashes(joined []byte) []tlog.Hash {
	hashes := make([]tlog.Hash, (len(joined)+tlog.HashSize-1)/tlog.HashSize)
	for i := range len(joined) / tlog.HashSize {
		hashes[i] = tlog.Hash(joined[i*tlog.HashSize:])
	}
	return hashes
}
