package catalog

import (
	"cmp"
	"maps"
	"slices"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// Update returns what brings a replica of gateway from one state to another. The
// zero State is that of a replica that has nothing.
func (c *Catalog) Update(gateway string, from, to *State) (*waybillv1.WatchSnapshotsResponse, error) {
	update := &waybillv1.WatchSnapshotsResponse{Version: to.Version}
	if from.Version == to.Version {
		return update, nil
	}
	for _, key := range affected(from, to) {
		was, is := from.resources[key], to.resources[key]
		switch had, has := from.serves(gateway, was), to.serves(gateway, is); {
		case has && (!had || was != is):
			update.Resources = append(update.Resources, is)
		case had && !has:
			update.Removed = append(update.Removed, key.Proto())
		}
	}
	var err error
	update.Keyring, err = c.keyring(to, gateway)
	return update, err
}

// affected returns the resources that may differ, for some gateway, between two states.
func affected(from, to *State) []resource.Key {
	var changed []resource.Key
	moved := false
	for key, is := range to.resources {
		if was := from.resources[key]; was != is {
			changed = append(changed, key)
			moved = moved || was != nil && gatewayOf(was.GetResource()) != gatewayOf(is.GetResource())
		}
	}
	// A bridge or server that moves to another gateway takes its policies along.
	if moved {
		changed = slices.Collect(maps.Keys(to.resources))
	}
	for key := range from.resources {
		if to.resources[key] == nil {
			changed = append(changed, key)
		}
	}
	return changed
}

// gatewayOf returns the gateway that a resource names as its own, if it names one.
func gatewayOf(r *waybillv1.Resource) string {
	return cmp.Or(r.GetGateway().GetName(), r.GetBridge().GetGateway(), r.GetMcpServer().GetGateway(), r.GetClient().GetGateway())
}

// serves reports whether the replicas of gateway need a resource.
func (s *State) serves(gateway string, item *waybillv1.SnapshotResource) bool {
	r := item.GetResource()
	if target := r.GetPolicy().GetTarget(); target.GetBridge() != "" {
		r = s.get(bridgeKind, target.GetBridge())
	} else if target.GetServer() != "" {
		r = s.get(serverKind, target.GetServer())
	}
	return r != nil && r.GetRoleBinding() == nil && cmp.Or(gatewayOf(r), gateway) == gateway
}

func (c *Catalog) keyring(state *State, gateway string) (*waybillv1.Keyring, error) {
	keyring, err := c.replicaKeys(state, gateway)
	if err != nil {
		return nil, err
	}
	keyring.LogKey, keyring.Secrets = c.log.Key(), map[string]string{}
	signsIn := state.signsIn(gateway)
	for _, item := range state.resources {
		if item.GetResource().GetIdentityProvider() != nil && !signsIn {
			continue
		}
		if _, name, forReplicas := secretOf(item.GetResource()); name != "" && forReplicas && state.serves(gateway, item) {
			value, err := c.vault.Open(state.secrets[name])
			if err != nil {
				return nil, err
			}
			keyring.Secrets[name] = string(value)
		}
	}
	return keyring, nil
}
