package index

import (
	"context"
	"crypto/sha256"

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
