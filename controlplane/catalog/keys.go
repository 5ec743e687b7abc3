package catalog

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// keysKind is what a Change calls a gateway's keys.
const keysKind = "Keys"

// What a change does to a gateway's keys, besides dropping a retired one.
const (
	rotated   = "rotated"
	withdrawn = "withdrawn"
)

// scheduleAuthor is the author of the changes that the schedule makes.
const scheduleAuthor = "key schedule"

// Keys describes the token keys of a gateway, or for "" of all.
func (c *Catalog) Keys(ctx context.Context, gateway string) (infos []*waybillv1.KeyInfo, err error) {
	state, err := c.Current(ctx)
	if err != nil {
		return nil, err
	}
	gateways := []string{gateway}
	if gateway == "" {
		gateways = state.gateways()
	}
	for _, name := range gateways {
		r, err := c.ring(state, name)
		if err != nil {
			return nil, err
		}
		described, err := r.describe()
		if err != nil {
			return nil, err
		}
		infos = append(infos, described...)
	}
	return infos, nil
}

// RotateKeys has a gateway's next key sign, and returns the new policy version.
func (c *Catalog) RotateKeys(ctx context.Context, author, gateway string) (int64, error) {
	return c.changeKeys(ctx, author, gateway, func(r *ring, _ int64) (string, error) {
		if err := r.checkNotice(c.now()); err != nil {
			return "", err
		}
		return rotated, r.rotate(c.now())
	})
}

// WithdrawKeys is RotateKeys for an emergency: it keeps no key that has signed.
func (c *Catalog) WithdrawKeys(ctx context.Context, author, gateway string) (int64, error) {
	return c.changeKeys(ctx, author, gateway, func(r *ring, version int64) (string, error) {
		return withdrawn, r.withdraw(c.now(), version)
	})
}

// KeepKeySchedule rotates and drops the keys that are due. Any number of controllers
// may do so at once: a change commits only on the state that it was found due in.
func (c *Catalog) KeepKeySchedule(ctx context.Context) error {
	state, err := c.Current(ctx)
	if err != nil {
		return err
	}
	keep := func(r *ring, _ int64) (string, error) { return r.keepSchedule(c.now()) }
	for _, gateway := range state.gateways() {
		if _, err := c.changeKeys(ctx, scheduleAuthor, gateway, keep); err != nil {
			return err
		}
	}
	return nil
}

// changeKeys commits what edit does to a gateway's keys, given the version that it
// will make. edit returns the action to log.
func (c *Catalog) changeKeys(ctx context.Context, author, gateway string, edit func(r *ring, version int64) (action string, err error)) (int64, error) {
	return c.change(ctx, func(before *State) (int64, error) {
		r, err := c.ring(before, gateway)
		if err != nil {
			return 0, err
		}
		action, err := edit(r, before.Version+1)
		if err != nil || action == unchanged {
			return before.Version, err
		}
		return c.amend(ctx, author, before, only(action, keysKind, gateway), func(tx store.Tx) error {
			return c.putKeys(ctx, tx, gateway, r.Keyring)
		})
	})
}

// keepKeys makes a gateway's keys when row creates it. When row deletes it, its keys
// and its replicas' tokens go too, so that a later one of that name inherits nothing.
func (c *Catalog) keepKeys(ctx context.Context, tx store.Tx, row store.Resource) error {
	switch {
	case row.Kind != gatewayKind:
		return nil
	case row.Body == nil:
		if err := tx.DeleteTokens(ctx, row.Name); err != nil {
			return err
		}
		return tx.DeleteSealed(ctx, gatewayKeysPurpose, row.Name)
	case row.Created == row.Version:
		keyring, err := newKeyring(c.now())
		if err != nil {
			return err
		}
		return c.putKeys(ctx, tx, row.Name, keyring)
	}
	return nil
}

func (c *Catalog) putKeys(ctx context.Context, tx store.Tx, gateway string, keyring *waybillv1.Keyring) error {
	encoded, err := proto.Marshal(keyring)
	if err != nil {
		return err
	}
	return tx.PutSealed(ctx, c.vault.Seal(gatewayKeysPurpose, gateway, encoded, c.now()))
}

// ring returns a copy of a gateway's keys.
func (c *Catalog) ring(state *State, gateway string) (*ring, error) {
	spec := state.get(gatewayKind, gateway).GetGateway()
	sealed, exists := state.gatewayKeys[gateway]
	if spec == nil || !exists {
		return nil, notFound(resource.Key{Kind: gatewayKind, Name: gateway})
	}
	encoded, err := c.vault.Open(sealed)
	if err != nil {
		return nil, err
	}
	keyring := new(waybillv1.Keyring)
	if err := proto.Unmarshal(encoded, keyring); err != nil {
		return nil, err
	}
	return newRing(spec, keyring)
}

// replicaKeys returns a gateway's keys as its replicas get them: they can sign with
// one key only, so the next is still safe after a replica has leaked.
func (c *Catalog) replicaKeys(state *State, gateway string) (*waybillv1.Keyring, error) {
	r, err := c.ring(state, gateway)
	if err != nil {
		return nil, err
	}
	r.TokenKeys[nextKey].PrivateKey = nil
	return r.Keyring, nil
}

func (s *State) gateways() (names []string) {
	for name := range s.gatewayKeys {
		if s.get(gatewayKind, name) != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
