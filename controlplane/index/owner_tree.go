package index

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/waybill-gateway/waybill/controlplane/store"
)

// Stored claims are kept in a buffer tree. A node is a block of claims whose keys
// share a prefix, and its id is that prefix behind a 1 bit. New claims join the top
// nodes, and a node that overflows hands all of its claims down to its children.
// So a claim is written a few times, always among many others, and a look-up reads
// one block for each level: four at ten million calls.
//
// All the top nodes are stored, and all the children of one that has any, which its
// first byte tells. So a block that is missing is damage, and never means nobody.
const (
	claimBytes    = 32
	topBits       = 6
	levelBits     = 3
	maxBits       = 60
	maxNodeBytes  = 64 << 10
	nodesPerWrite = 16
)

// The first byte of a node.
const (
	leaf byte = iota
	parent
)

type node struct {
	id   int64
	bits int
}

func nodeOf(key []byte, bits int) node {
	return node{id: 1<<bits | int64(binary.BigEndian.Uint64(key)>>(64-bits)), bits: bits}
}

// joinStored joins to owner those that the stored tree gives a key.
func (x *Index) joinStored(ctx context.Context, key Key, owner Owner) (Owner, error) {
	// Claims only ever move down, so reading downwards misses none that is moving.
	for at, more := nodeOf(key[:], topBits), true; more && at.bits <= maxBits; at = nodeOf(key[:], at.bits+levelBits) {
		block, err := x.get(ctx, x.config.Reader, ownersAt(at.id))
		if err != nil {
			return Owner{}, err
		}
		for claims := block[1:]; len(claims) > 0; claims = claims[claimBytes:] {
			if Key(claims) == key {
				owner = owner.Join(Owner(claims[len(key):]))
			}
		}
		more = block[0] == parent
	}
	return owner, nil
}

// root is above the top nodes, and is not stored.
var root = node{id: 1}

func (n node) children() []node {
	bits := levelBits
	if n == root {
		bits = topBits
	}
	children := make([]node, 1<<bits)
	for i := range children {
		children[i] = node{id: n.id<<bits | int64(i), bits: n.bits + bits}
	}
	return children
}

// branch gives a node its children, all empty.
func (x *Index) branch(ctx context.Context, tx store.Tx, n node) error {
	for _, child := range n.children() {
		if err := x.put(ctx, tx, ownersAt(child.id), []byte{leaf}); err != nil {
			return err
		}
	}
	return nil
}

// plant begins the tree, unless it has been begun.
func (x *Index) plant(ctx context.Context) error {
	if last, err := x.config.Reader.LastBlock(ctx, store.Owners); err != nil || last > 0 {
		return err
	}
	return x.config.Writer.Write(ctx, func(tx store.Tx) error { return x.branch(ctx, tx, root) })
}

// verifyOwners reads every node below one.
func (x *Index) verifyOwners(ctx context.Context, n node) error {
	for _, child := range n.children() {
		block, err := x.get(ctx, x.config.Reader, ownersAt(child.id))
		if err == nil && block[0] == parent {
			err = x.verifyOwners(ctx, child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// storeClaims adds claims to the top nodes, and then empties each node that overflows.
// A transaction takes only a few nodes, so that commits go on in between.
func (x *Index) storeClaims(ctx context.Context, claims []Claim) error {
	var full []node
	for shares := range slices.Chunk(divide(claims, topBits), nodesPerWrite) {
		if err := x.config.Writer.Write(ctx, func(tx store.Tx) error { return x.addShares(ctx, tx, shares, &full) }); err != nil {
			return err
		}
	}
	for len(full) > 0 {
		err := x.config.Writer.Write(ctx, func(tx store.Tx) (err error) {
			for done := 0; done < nodesPerWrite && len(full) > 0 && err == nil; done++ {
				err = x.handDown(ctx, tx, full[0], &full)
				full = full[1:]
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// addShares adds each share to its node, and appends those that overflow to full.
func (x *Index) addShares(ctx context.Context, tx store.Tx, shares []share, full *[]node) error {
	for _, share := range shares {
		block, err := x.get(ctx, tx.Reader, ownersAt(share.node.id))
		if err != nil {
			return err
		}
		if block = append(block, share.block...); len(block) > maxNodeBytes && share.node.bits < maxBits {
			*full = append(*full, share.node)
		}
		if err := x.put(ctx, tx, ownersAt(share.node.id), block); err != nil {
			return err
		}
	}
	return nil
}

// handDown moves a node's claims to its children.
func (x *Index) handDown(ctx context.Context, tx store.Tx, from node, full *[]node) error {
	block, err := x.get(ctx, tx.Reader, ownersAt(from.id))
	if err == nil && block[0] == leaf {
		err = x.branch(ctx, tx, from)
	}
	if err != nil {
		return err
	}
	claims := make([]Claim, 0, len(block)/claimBytes)
	for claim := range slices.Chunk(block[1:], claimBytes) {
		claims = append(claims, Claim{Key(claim), Owner(claim[len(Key{}):])})
	}
	if err := x.addShares(ctx, tx, divide(claims, from.bits+levelBits), full); err != nil {
		return err
	}
	return x.put(ctx, tx, ownersAt(from.id), []byte{parent})
}

// A share is the claims that belong in one node.
type share struct {
	node  node
	block []byte
}

// divide sorts claims into the nodes of one level, leaving one claim for each key.
func divide(claims []Claim, bits int) []share {
	slices.SortFunc(claims, func(a, b Claim) int { return bytes.Compare(a.Key[:], b.Key[:]) })
	var shares []share
	for i := 0; i < len(claims); {
		claim := claims[i]
		for i++; i < len(claims) && claims[i].Key == claim.Key; i++ {
			claim.Owner = claim.Owner.Join(claims[i].Owner)
		}
		if to := nodeOf(claim.Key[:], bits); len(shares) == 0 || shares[len(shares)-1].node != to {
			shares = append(shares, share{node: to})
		}
		last := &shares[len(shares)-1]
		last.block = append(append(last.block, claim.Key[:]...), claim.Owner[:]...)
	}
	return shares
}
