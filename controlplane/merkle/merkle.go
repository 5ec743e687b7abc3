// Package merkle grows an RFC 6962 tree a batch at a time. It gives the hashes
// and proofs that package tlog would, but hashes each node once for the whole
// batch and reads nothing from storage.
package merkle

import (
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// An Edge is as much of a tree as growing it needs. The zero Edge is an empty tree.
type Edge struct {
	size int64
	// peaks[level] is the root of the last whole subtree of that height, if size has that bit.
	peaks []tlog.Hash
}

// ReadEdge returns the edge of a stored tree.
func ReadEdge(size int64, hashes tlog.HashReader) (Edge, error) {
	edge := Edge{size: size, peaks: make([]tlog.Hash, bits.Len64(uint64(size)))}
	for level := range edge.peaks {
		if size>>level&1 == 1 {
			peak, err := hashes.ReadHashes([]int64{tlog.StoredHashIndex(level, size>>level-1)})
			if err != nil {
				return Edge{}, err
			}
			edge.peaks[level] = peak[0]
		}
	}
	return edge, nil
}

// Peaks returns the roots of the whole subtrees that make up the tree, largest first.
func (e Edge) Peaks() []tlog.Hash {
	var peaks []tlog.Hash
	for level, peak := range slices.Backward(e.peaks) {
		if e.size>>level&1 == 1 {
			peaks = append(peaks, peak)
		}
	}
	return peaks
}

// Follow grows the edge to a size by the hashes that were stored for that, and
// reports whether each node among them is the hash of its children.
func (e *Edge) Follow(size int64, stored []byte) bool {
	if int64(len(stored)) != (tlog.StoredHashCount(size)-tlog.StoredHashCount(e.size))*tlog.HashSize {
		return false
	}
	for ; e.size < size; e.size++ {
		node, level := tlog.Hash(stored), 0
		for stored = stored[tlog.HashSize:]; e.size>>level&1 == 1; level, stored = level+1, stored[tlog.HashSize:] {
			if node = tlog.NodeHash(e.peaks[level], node); node != tlog.Hash(stored) {
				return false
			}
		}
		if level == len(e.peaks) {
			e.peaks = append(e.peaks, node)
		}
		e.peaks[level] = node
	}
	return true
}

// A Growth is a tree with the nodes that its last batch touched.
type Growth struct {
	from, size int64
	// rows[level] runs from the left sibling of the first new node, if it has one,
	// to the last node, which may be the root of a subtree that is not yet whole.
	rows [][]tlog.Hash
}

// Grow returns the tree with leaves added. The tree may not end up empty.
func (e Edge) Grow(leaves []tlog.Hash) Growth {
	growth := Growth{from: e.size, size: e.size + int64(len(leaves))}
	growth.rows = make([][]tlog.Hash, bits.Len64(uint64(growth.size-1))+1)
	nodes := make([]tlog.Hash, 0, 2*len(leaves)+3*len(growth.rows))
	for level := range growth.rows {
		start := len(nodes)
		if e.size>>level&1 == 1 {
			nodes = append(nodes, e.peaks[level])
		}
		if level == 0 {
			nodes = append(nodes, leaves...)
		} else {
			below := growth.rows[level-1]
			for ; len(below) >= 2; below = below[2:] {
				nodes = append(nodes, tlog.NodeHash(below[0], below[1]))
			}
			nodes = append(nodes, below...)
		}
		growth.rows[level] = nodes[start:]
	}
	return growth
}

func (g Growth) node(level int, n int64) *tlog.Hash {
	return &g.rows[level][n-(g.from>>level)&^1]
}

// Tree returns the tree's size and root.
func (g Growth) Tree() tlog.Tree {
	return tlog.Tree{N: g.size, Hash: *g.node(len(g.rows)-1, 0)}
}

// Edge returns the edge to grow from next.
func (g Growth) Edge() Edge {
	edge := Edge{size: g.size, peaks: make([]tlog.Hash, bits.Len64(uint64(g.size)))}
	for level := range edge.peaks {
		if g.size>>level&1 == 1 {
			edge.peaks[level] = *g.node(level, g.size>>level-1)
		}
	}
	return edge
}

// StoredHashes returns the nodes that the batch made whole, in tlog's storage order.
func (g Growth) StoredHashes() []byte {
	stored := make([]byte, 0, (tlog.StoredHashCount(g.size)-tlog.StoredHashCount(g.from))*tlog.HashSize)
	for leaf := g.from; leaf < g.size; leaf++ {
		for level := range bits.TrailingZeros64(uint64(leaf+1)) + 1 {
			stored = append(stored, g.node(level, leaf>>level)[:]...)
		}
	}
	return stored
}

// Path returns the audit path of a leaf that the batch added.
func (g Growth) Path(leaf int64) []byte {
	last := g.size - 1
	inner := bits.Len64(uint64(leaf ^ last))
	path := make([]byte, 0, (inner+bits.OnesCount64(uint64(leaf>>inner)))*tlog.HashSize)
	for level := range len(g.rows) - 1 {
		if sibling := leaf>>level ^ 1; sibling <= last>>level {
			path = append(path, g.node(level, sibling)[:]...)
		}
	}
	return path
}
