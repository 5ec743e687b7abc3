package merkle_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/controlplane/merkle"
)

func join(hashes []tlog.Hash) (joined []byte) {
	for _, hash := range hashes {
		joined = append(joined, hash[:]...)
	}
	return joined
}

func TestGrowthAgreesWithTlog(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, largestBatch := range []int{1, 2, 5, 16, 70, 300} {
		var stored []tlog.Hash
		reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
			for _, index := range indexes {
				hashes = append(hashes, stored[index])
			}
			return hashes, nil
		})
		var edge merkle.Edge
		for size := int64(0); size < 600; {
			from, storedBefore := size, len(stored)
			var leaves []tlog.Hash
			for range 1 + random.IntN(largestBatch) {
				leaf := tlog.RecordHash(fmt.Append(nil, size))
				hashes, _ := tlog.StoredHashesForRecordHash(size, leaf, reader)
				leaves, stored, size = append(leaves, leaf), append(stored, hashes...), size+1
			}
			growth := edge.Grow(leaves)
			edge = growth.Edge()
			root, _ := tlog.TreeHash(size, reader)
			read, _ := merkle.ReadEdge(size, reader)
			if want := (tlog.Tree{N: size, Hash: root}); growth.Tree() != want || read.Grow(nil).Tree() != want {
				t.Fatalf("from %d to %d: wrong root", from, size)
			}
			if !bytes.Equal(growth.StoredHashes(), join(stored[storedBefore:])) {
				t.Fatalf("from %d to %d: wrong stored hashes", from, size)
			}
			for leaf := from; leaf < size; leaf++ {
				if path, _ := tlog.ProveRecord(size, leaf, reader); !bytes.Equal(growth.Path(leaf), join(path)) {
					t.Fatalf("from %d to %d: wrong path for %d", from, size, leaf)
				}
			}
		}
	}
}
