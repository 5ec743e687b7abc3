package index_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/test/must"
)

func open(t *testing.T, db *store.DB, segmentSize int64) *index.Index {
	unpruned := func(context.Context, *store.Reader) (int64, error) { return 0, nil }
	return must.Get(index.Open(t.Context(), index.Config{Reader: db.Reader, Writer: db, Key: []byte("key"), SegmentSize: segmentSize, PrunedBefore: unpruned}))
}

// claim returns a claim whose key shares its first 16 bits with all others, so that
// a few thousand make the tree several levels deep.
func claim(n int, owner byte) index.Claim {
	sum := sha256.Sum256(fmt.Append(nil, n))
	sum[0], sum[1] = 0xa5, 0x5a
	return index.Claim{Key: index.Key(sum[:]), Owner: index.Owner{15: owner}}
}

func TestOwnersAreFoundWhileTheyMoveDownTheTree(t *testing.T) {
	db := must.Get(store.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
	defer db.Close()
	x := open(t, db, 400)
	const claims = 8000
	add := func(claims ...index.Claim) {
		keys := index.KeysOf(nil, nil)
		keys.Claims = claims
		x.Add(keys)
	}
	for n := range claims {
		add(claim(n, 1))
		if n%10 == 9 {
			add(claim(n/10, 2), claim(n/2, 1))
		}
	}
	check := func(n int) {
		got := must.Get(x.Owner(t.Context(), claim(n, 0).Key, 0))
		first, second := claim(n, 1).Owner, claim(n, 2).Owner
		if want := first; n >= claims && got != (index.Owner{}) || n < claims/10 && got != first.Join(second) || n >= claims/10 && n < claims && got != want {
			t.Fatalf("claim %d has the owner %v", n, got)
		}
	}

	stored := make(chan error, 1)
	go func() { stored <- x.Store(t.Context()) }()
	for n := 0; len(stored) == 0; n = (n + 1) % 1000 {
		check(n)
	}
	must.Do(<-stored)
	x = open(t, db, 400)
	for n := range claims + 100 {
		check(n)
	}
	if deepest := must.Get(db.LastBlock(t.Context(), store.Owners)); deepest < 1<<18 {
		t.Errorf("the tree is too shallow to test anything: its last node is %b", deepest)
	}

	add(claim(claims-1, 2))
	for range 2 { // The second claim counts while it is in a tail, and once that is stored.
		if got := must.Get(x.Owner(t.Context(), claim(claims-1, 0).Key, 0)); got != claim(0, 1).Owner.Join(claim(0, 2).Owner) {
			t.Errorf("a key that was looked up, and then given to another, has the owner %v", got)
		}
		for range 400 {
			add()
		}
		must.Do(x.Store(t.Context()))
	}

	must.Do(x.Verify(t.Context()))
	// A node that gives a key no owner may have been made to hide a second one.
	const top = 1<<6 | 0xa5>>2
	whole := must.Get(db.Block(t.Context(), store.Owners, top))
	putTop := func(block []byte) {
		must.Do(db.Write(t.Context(), func(tx store.Tx) error { return tx.PutBlock(t.Context(), store.Owners, top, block) }))
		x = open(t, db, 400)
	}
	putTop(slices.Concat(whole[:1], whole[len(whole)-16:]))
	if got, err := x.Owner(t.Context(), claim(0, 0).Key, 0); !errors.Is(err, index.ErrDamaged) {
		t.Errorf("with a node's claims taken out, a look-up gave %v, %v", got, err)
	}
	putTop(whole)

	must.Do(db.Write(t.Context(), func(tx store.Tx) error { return tx.DeleteBlocks(t.Context(), store.Owners, 1<<18, 1<<62) }))
	_, err := x.Owner(t.Context(), claim(0, 0).Key, 0)
	if verified := x.Verify(t.Context()); !errors.Is(err, index.ErrDamaged) || !errors.Is(verified, index.ErrDamaged) {
		t.Errorf("with the deepest nodes gone, a look-up gave %v, and verifying %v", err, verified)
	}
}
