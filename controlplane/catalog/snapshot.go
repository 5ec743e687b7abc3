package catalog

import (
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// Update returns what brings a replica of gateway from one state to another. The
// zero State is that of a replica that has nothing.
func (c *Catalog) Update(gateway string, from, to *State) (*waybillv1.WatchSnapshotsResponse, error) {
	update := &waybillv1.WatchSnapshotsResponse{Version: to.Version}
	if from.Version == to.Version {
		return update, nil
	}
	var secrets []string
	for key, item := range to.resources {
		if !to.serves(gateway, item) {
			continue
		}
		if from.resources[key] != item || !from.serves(gateway, item) {
			update.Resources = append(update.Resources, item)
		}
		if _, name := secretOf(item.GetResource().GetMcpServer()); name != "" {
			secrets = append(secrets, name)
		}
	}
	for key, item := range from.resources {
		if !to.serves(gateway, to.resources[key]) && from.serves(gateway, item) {
			update.Removed = append(update.Removed, key.Proto())
		}
	}
	var err error
	update.Keyring, err = c.keyring(to, gateway, secrets)
	return update, err
}

// serves reports whether the replicas of gateway need a resource.
func (s *State) serves(gateway string, item *waybillv1.SnapshotResource) bool {
	switch kind := item.GetResource().GetKind().(type) {
	case *waybillv1.Resource_Gateway:
		return kind.Gateway.GetName() == gateway
	case *waybillv1.Resource_Bridge:
		return kind.Bridge.GetGateway() == gateway
	case *waybillv1.Resource_McpServer:
		return kind.McpServer.GetGateway() == gateway
	case *waybillv1.Resource_Policy:
		switch target := kind.Policy.GetTarget(); {
		case target.GetBridge() != "":
			return s.get(bridgeKind, target.GetBridge()).GetBridge().GetGateway() == gateway
		case target.GetServer() != "":
			return s.get(serverKind, target.GetServer()).GetMcpServer().GetGateway() == gateway
		}
	}
	return item != nil
}

func (c *Catalog) keyring(state *State, gateway string, secrets []string) (*waybillv1.Keyring, error) {
	keys, err := c.vault.Open(state.gatewayKeys[gateway])
	if err != nil {
		return nil, err
	}
	keyring := new(waybillv1.Keyring)
	if err := proto.Unmarshal(keys, keyring); err != nil {
		return nil, err
	}
	keyring.LogKey, keyring.Secrets = c.log.Key(), make(map[string]string, len(secrets))
	for _, name := range secrets {
		value, err := c.vault.Open(state.secrets[name])
		if err != nil {
			return nil, err
		}
		keyring.Secrets[name] = string(value)
	}
	return keyring, nil
}
