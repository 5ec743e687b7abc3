// Package catalog holds the configuration: resources, secrets and the gateways'
// keys. It checks each change against the whole, and commits it through the log.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/controlplane/vault"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// DefaultGateway is made at the first start, and cannot be deleted.
const DefaultGateway = "default"

// The kinds that the catalog must tell apart.
const (
	gatewayKind    = "Gateway"
	providerKind   = "IdentityProvider"
	bridgeKind     = "Bridge"
	serverKind     = "McpServer"
	clientKind     = "Client"
	policyKind     = "Policy"
	revocationKind = "Revocation"
	secretKind     = "Secret"
	tokenKind      = "Token"
)

// ErrNotFound is wrapped by the error for a resource, secret or version that does not exist.
var ErrNotFound = errors.New("does not exist")

// A Catalog is safe for concurrent use.
type Catalog struct {
	reader *store.Reader
	log    *ledger.Ledger
	vault  *vault.Vault
	now    func() time.Time
	permit Permit

	// mu is held to make a change, and to replace state.
	mu    sync.Mutex
	state atomic.Pointer[State]
}

// A Permit returns an error if the author of a change has no right to make it in
// the state that it would change. It must not call the catalog.
type Permit func(context.Context, *State) error

// A State is the configuration at one policy version. It never changes, and shares
// the resources that have not changed with the state before.
type State struct {
	Version   int64
	resources map[resource.Key]*waybillv1.SnapshotResource
	// secrets are by name, and gatewayKeys by gateway.
	secrets, gatewayKeys map[string]store.Sealed
}

func emptyState() *State {
	return &State{resources: map[resource.Key]*waybillv1.SnapshotResource{}}
}

// New returns the catalog of what reader holds.
func New(reader *store.Reader, log *ledger.Ledger, vault *vault.Vault, now func() time.Time, permit Permit) *Catalog {
	c := &Catalog{reader: reader, log: log, vault: vault, now: now, permit: permit}
	c.state.Store(emptyState())
	return c
}

// Current returns the state in force.
func (c *Catalog) Current(ctx context.Context) (*State, error) {
	head, err := c.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	if state := c.state.Load(); state.Version >= head.Version {
		return state, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refresh(ctx)
}

// At returns the resources as they were at a version that has been reached.
func (c *Catalog) At(ctx context.Context, version int64) (*State, error) {
	if state := c.state.Load(); state.Version == version {
		return state, nil
	}
	return c.advance(ctx, emptyState(), version)
}

// refresh is Current for one who holds mu. States come only from the store, so
// they agree with it whatever a commit reported.
func (c *Catalog) refresh(ctx context.Context) (*State, error) {
	for state := c.state.Load(); ; {
		head, err := c.log.Head(ctx)
		if err != nil {
			return nil, err
		}
		// Sealed values have no history. They are those of state only if no other
		// controller made a change while they were read.
		if state.Version == head.Version {
			c.state.Store(state)
			return state, nil
		}
		if state, err = c.advance(ctx, state, head.Version); err != nil {
			return nil, err
		}
		if state.secrets, err = c.sealed(ctx, secretPurpose); err != nil {
			return nil, err
		}
		if state.gatewayKeys, err = c.sealed(ctx, gatewayKeysPurpose); err != nil {
			return nil, err
		}
	}
}

func decode(row store.Resource) (*waybillv1.Resource, error) {
	decoded := new(waybillv1.Resource)
	if err := proto.Unmarshal(row.Body, decoded); err != nil {
		return nil, fmt.Errorf("read %s %q at version %d: %w", row.Kind, row.Name, row.Version, err)
	}
	return decoded, nil
}

func (c *Catalog) sealed(ctx context.Context, purpose string) (map[string]store.Sealed, error) {
	rows, err := c.reader.Sealed(ctx, purpose)
	byName := make(map[string]store.Sealed, len(rows))
	for _, row := range rows {
		byName[row.Name] = row
	}
	return byName, err
}

// Resources returns every resource, in no order.
func (s *State) Resources() []*waybillv1.SnapshotResource {
	return slices.Collect(maps.Values(s.resources))
}

// GatewayURL returns the URL of a gateway.
func (s *State) GatewayURL(name string) string {
	return s.get(gatewayKind, name).GetGateway().GetUrl()
}

// get returns a resource, or nil.
func (s *State) get(kind, name string) *waybillv1.Resource {
	return s.resources[resource.Key{Kind: kind, Name: name}].GetResource()
}

// Resolve returns a version that a caller asked for, or for 0 the one in force.
func (c *Catalog) Resolve(ctx context.Context, version int64) (int64, error) {
	head, err := c.log.Head(ctx)
	switch {
	case err != nil:
		return 0, err
	case version > head.Version:
		return 0, fmt.Errorf("version %d %w: the newest is %d", version, ErrNotFound, head.Version)
	case version == 0:
		return head.Version, nil
	}
	made, err := c.reader.HasVersion(ctx, version)
	if err == nil && !made {
		err = fmt.Errorf("version %d %w: a restore skipped it", version, ErrNotFound)
	}
	return version, err
}

// Get returns a resource as it was at a version.
func (c *Catalog) Get(ctx context.Context, key resource.Key, version int64) (*waybillv1.Resource, error) {
	row, err := c.reader.ResourceAt(ctx, version, key.Kind, key.Name)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if row.Body == nil {
		return nil, fmt.Errorf("%v %w at version %d", key, ErrNotFound, version)
	}
	return decode(row)
}

// List returns up to limit resources as they were at a version, in order, from the
// first after a key. If kind is set, they are all of that kind.
func (c *Catalog) List(ctx context.Context, kind string, after resource.Key, version int64, limit int) ([]*waybillv1.Resource, error) {
	if after.Kind < kind {
		after = resource.Key{Kind: kind}
	}
	rows, err := c.reader.ResourcesAt(ctx, version, after.Kind, after.Name, limit)
	if err != nil {
		return nil, err
	}
	var resources []*waybillv1.Resource
	for _, row := range rows {
		if kind != "" && row.Kind != kind {
			break
		}
		decoded, err := decode(row)
		if err != nil {
			return nil, err
		}
		resources = append(resources, decoded)
	}
	return resources, nil
}
