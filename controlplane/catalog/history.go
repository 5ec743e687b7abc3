package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// advance returns the resources at a version, given those at an earlier one. The log says
// which exist, and the digest of each. The table only supplies their text, so one who can
// write to it cannot add a role, edit a policy or drop a revocation.
func (c *Catalog) advance(ctx context.Context, from *State, version int64) (*State, error) {
	changes, err := c.log.History(ctx, from.Version, version)
	if err != nil {
		return nil, err
	}
	state := &State{Version: version, resources: maps.Clone(from.resources)}
	kinds, awaited := resource.Kinds(), map[resource.Key]string{}
	for _, change := range changes {
		for _, changed := range change.GetResources() {
			switch key := resource.KeyOf(changed.GetRef()); {
			case !slices.Contains(kinds, key.Kind): // a secret, a token or keys
			case changed.GetAction() == deleted:
				delete(state.resources, key)
				delete(awaited, key)
			default:
				state.resources[key] = &waybillv1.SnapshotResource{Created: cmp.Or(state.resources[key].GetCreated(), change.GetVersion())}
				awaited[key] = changed.GetDigest()
			}
		}
	}

	rows, err := c.reader.ResourcesChanged(ctx, from.Version, version)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if key := (resource.Key{Kind: row.Kind, Name: row.Name}); awaited[key] == receipt.Digest(row.Body) {
			if state.resources[key].Resource, err = decode(row); err != nil {
				return nil, err
			}
			delete(awaited, key)
		}
	}
	for key := range awaited {
		return nil, fmt.Errorf("%w: %v is not as the log has it", ledger.ErrDamaged, key)
	}
	return state, nil
}
