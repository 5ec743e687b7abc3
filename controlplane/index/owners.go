package index

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// A Key stands for a task or a context. It is the same at every gateway, because
// two gateways may lead to one upstream.
type Key [16]byte

// An Owner stands for a subject and an actor at one gateway. The zero Owner is nobody.
type Owner [16]byte

// several is the owner of a key that was given to more than one.
var several = Owner{0: 1}

// Join returns who has a key that was given to both o and other.
func (o Owner) Join(other Owner) Owner {
	switch {
	case o == Owner{}:
		return other
	case other == Owner{} || other == o:
		return o
	default:
		return several
	}
}

// A Claim gives a key to an owner.
type Claim struct {
	Key   Key
	Owner Owner
}

// Claims returns what an Ownership from one gateway's replica claims.
func Claims(gateway string, ownership *waybillv1.Ownership) []Claim {
	if len(ownership.GetKeys()) == 0 {
		return nil
	}
	var scratch [128]byte
	owner := sha256.Sum256(append(append(append(scratch[:0], gateway...), 0), ownership.GetOwner()...))
	claims := make([]Claim, len(ownership.GetKeys()))
	for i, key := range ownership.GetKeys() {
		sum := sha256.Sum256(key)
		claims[i] = Claim{Key(sum[:]), Owner(owner[:])}
	}
	return claims
}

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

// Owner returns who has a key, going by at least the entries from position since on.
func (x *Index) Owner(ctx context.Context, key Key, since int64) (Owner, error) {
	var owner Owner
	x.mu.RLock()
	stored := max(x.tails[0].Start, x.pruned)
	for _, t := range x.tails {
		owner = owner.Join(t.owners[key])
	}
	x.mu.RUnlock()
	if since >= stored {
		return owner, nil
	}
	asked := lookUp{key, stored}
	if found, ok := x.found.GetIfPresent(asked); ok {
		return owner.Join(found), nil
	}
	owner, err := x.joinStored(ctx, key, owner)
	if err == nil {
		x.found.Set(asked, owner)
	}
	return owner, err
}

// A lookUp is of a key among the entries before a position, so its answer holds for good.
// Each message of a conversation asks about the same ids.
type lookUp struct {
	key    Key
	before int64
}

const keptLookUps = 1 << 14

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

func (x *Index) storeClaims(ctx context.Context, claims []Claim) error {
	// Each step is one node's worth of work. A transaction takes a bounded number.
	var steps []func(store.Tx) error
	var add func(store.Tx, node, []byte) error
	add = func(tx store.Tx, to node, claims []byte) error {
		block, err := x.get(ctx, tx.Reader, ownersAt(to.id))
		if err != nil {
			return err
		}
		if block = append(block, claims...); len(block) > maxNodeBytes && to.bits < maxBits {
			steps = append(steps, func(tx store.Tx) error { return x.handDown(ctx, tx, to, add) })
		}
		return x.put(ctx, tx, ownersAt(to.id), block)
	}
	for _, share := range divide(claims, topBits) {
		steps = append(steps, func(tx store.Tx) error { return add(tx, share.node, share.block) })
	}
	for len(steps) > 0 {
		err := x.config.Writer.Write(ctx, func(tx store.Tx) error {
			for done := 0; done < nodesPerWrite && len(steps) > 0; done++ {
				step := steps[0]
				steps = steps[1:]
				if err := step(tx); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// handDown moves a node's claims to its children.
func (x *Index) handDown(ctx context.Context, tx store.Tx, from node, add func(store.Tx, node, []byte) error) error {
	block, err := x.get(ctx, tx.Reader, ownersAt(from.id))
	if err != nil {
		return err
	}
	if block[0] == leaf {
		if err := x.branch(ctx, tx, from); err != nil {
			return err
		}
	}
	claims := make([]Claim, 0, len(block)/claimBytes)
	for block = block[1:]; len(block) >= claimBytes; block = block[claimBytes:] {
		claims = append(claims, Claim{Key(block), Owner(block[len(Key{}):])})
	}
	for _, share := range divide(claims, from.bits+levelBits) {
		if err := add(tx, share.node, share.block); err != nil {
			return err
		}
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
