package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/clients"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/oidc"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/internal/revocation"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// A Builder turns the controller's updates into snapshots. It compiles only what
// changed, so unchanged routes keep their connections and credentials.
// It is for one goroutine.
type Builder struct {
	providerKeys *identity.KeyCache
	serial       uint64

	parts   map[resource.Key]*part
	keyring *waybillv1.Keyring
	// tokens is the newest issuer. Routes outlast a rotation, so they sign through this.
	tokens atomic.Pointer[token.Issuer]
}

// A part is a resource and, once it is compiled, the result.
type part struct {
	source *waybillv1.SnapshotResource
	policy *policy.Policy
	client *clients.Declared
	bridge *bridge
	server *Route
}

// NewBuilder returns a builder that has seen no update.
func NewBuilder(logger *slog.Logger) *Builder {
	return &Builder{providerKeys: identity.NewKeyCache(logger)}
}

// Apply returns the snapshot that update leads to. whole marks the first update
// of a stream, which is the only kind that may follow an error.
func (b *Builder) Apply(update *waybillv1.WatchSnapshotsResponse, whole bool) (*Snapshot, error) {
	if err := b.merge(update, whole); err != nil {
		return nil, err
	}
	b.serial++
	next := &Snapshot{Version: update.GetVersion(), Serial: b.serial, bridges: map[string]*bridge{}, servers: map[string]*Route{}}
	if err := b.compileGateway(next, cmp.Or(update.GetKeyring(), b.keyring)); err != nil {
		return nil, err
	}

	var providers []identity.Provider
	var revocations []*waybillv1.Revocation
	policies := make([]*policy.Policy, 0, len(b.parts))
	for key, part := range b.parts {
		var err error
		switch spec := part.source.GetResource().GetKind().(type) {
		case *waybillv1.Resource_IdentityProvider:
			providers = append(providers, identity.Provider{Spec: spec.IdentityProvider, Created: part.source.GetCreated()})
		case *waybillv1.Resource_Client:
			if part.client == nil {
				part.client = clients.Declare(spec.Client, part.source.GetCreated())
			}
			next.Clients = append(next.Clients, part.client)
			providers = append(providers, identity.ClientProvider(spec.Client, part.source.GetCreated()))
		case *waybillv1.Resource_Revocation:
			revocations = append(revocations, spec.Revocation)
		case *waybillv1.Resource_Policy:
			if part.policy == nil {
				part.policy, err = policy.Compile(spec.Policy)
			}
			policies = append(policies, part.policy)
		case *waybillv1.Resource_Bridge:
			if part.bridge == nil {
				part.bridge, err = compileBridge(spec.Bridge, next.URL)
			}
			next.bridges[key.Name] = part.bridge
		case *waybillv1.Resource_McpServer:
			if part.server == nil {
				sign := func(audience string) (string, error) {
					return b.tokens.Load().SignWorkload(key.Name, audience, time.Now())
				}
				part.server, err = compileServer(spec.McpServer, next.URL, b.keyring.GetSecrets(), sign)
			}
			next.servers[key.Name] = part.server
		}
		if err != nil {
			delete(b.parts, key)
			return nil, fmt.Errorf("%s %s: %w", key.Kind, key.Name, err)
		}
	}
	next.Policies, next.Revocations = policy.NewSet(policies), revocation.NewSet(revocations)
	var err error
	next.Providers, err = identity.NewProviders(providers, b.providerKeys)
	next.Login = oidc.New(next.Providers, b.keyring.GetSecrets())
	return next, err
}

// merge takes in an update, unless it holds what this release cannot enforce.
func (b *Builder) merge(update *waybillv1.WatchSnapshotsResponse, whole bool) error {
	if err := cmp.Or(checkFieldsKnown(update.ProtoReflect()), checkKnown(update.GetKeyring().ProtoReflect())); err != nil {
		return err
	}
	earlier := b.parts
	if whole {
		b.parts = make(map[resource.Key]*part, len(update.GetResources()))
	}
	for _, ref := range update.GetRemoved() {
		delete(b.parts, resource.Key{Kind: ref.GetKind(), Name: ref.GetName()})
	}
	for _, source := range update.GetResources() {
		key := resource.Ref(source.GetResource())
		if known := earlier[key]; known != nil && proto.Equal(known.source, source) {
			b.parts[key] = known
		} else if err := checkKnown(source.ProtoReflect()); err == nil {
			b.parts[key] = &part{source: source}
		} else if key.Kind == "" {
			return fmt.Errorf("a resource of a new kind: %w", err)
		} else {
			return fmt.Errorf("%s %s: %w", key.Kind, key.Name, err)
		}
	}
	return nil
}

// compileGateway fills in what follows from the Gateway and its keys. Routes hold
// its URL, its secrets and the credentials that they bought, so a change to either,
// or an emergency, has them compiled again. An ordinary rotation leaves them be.
func (b *Builder) compileGateway(next *Snapshot, keyring *waybillv1.Keyring) (err error) {
	for _, part := range b.parts {
		next.Gateway = cmp.Or(next.Gateway, part.source.GetResource().GetGateway())
	}
	if next.Gateway == nil {
		return errors.New("the snapshot has no Gateway")
	}
	next.URL = strings.TrimRight(next.Gateway.GetUrl(), "/")
	address, err := url.Parse(next.URL)
	if err != nil {
		return err
	}
	next.Path = address.Path
	if next.Limits, err = ruling.LimitsOf(next.Gateway); err != nil {
		return err
	}
	next.LogKey, next.withdrawn = keyring.GetLogKey(), keyring.GetWithdrawnVersion()
	verifier, err := note.NewVerifier(next.LogKey)
	if err != nil {
		return fmt.Errorf("read the log's key: %w", err)
	}
	next.LogVerifier = &keptVerifier{Verifier: verifier}

	next.Tokens = b.tokens.Load()
	moved := next.Tokens == nil || next.Tokens.URL() != next.URL
	if !moved && proto.Equal(b.keyring, keyring) {
		return nil
	}
	if next.Tokens, err = token.NewIssuer(next.URL, keyring); err != nil {
		return err
	}
	if moved || !maps.Equal(b.keyring.GetSecrets(), keyring.GetSecrets()) || b.keyring.GetWithdrawnVersion() != next.withdrawn {
		for _, part := range b.parts {
			part.bridge, part.server = nil, nil
		}
	}
	b.keyring = keyring
	b.tokens.Store(next.Tokens)
	return nil
}
