package catalog

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/internal/revocation"
)

// onlyByRevoking is the problem with applying or deleting a revocation.
const onlyByRevoking = "is made only by `waybill revoke`, and changed only by `waybill revocations lift`"

// Revoke puts in force the revocations that a request asks for. It returns them,
// and the policy version then in force.
func (c *Catalog) Revoke(ctx context.Context, author string, request *waybillv1.RevokeRequest) ([]*waybillv1.Revocation, int64, error) {
	stamp := &waybillv1.Revocation{Author: author, Reason: request.GetReason()}
	return c.flip(ctx, stamp, func(s *State) ([]*waybillv1.Revocation, error) { return s.toRevoke(request) })
}

// Lift is the reverse of Revoke, for revocations by name.
func (c *Catalog) Lift(ctx context.Context, author string, request *waybillv1.LiftRevocationsRequest) ([]*waybillv1.Revocation, int64, error) {
	stamp := &waybillv1.Revocation{Author: author, Reason: request.GetReason(), Lifted: true}
	return c.flip(ctx, stamp, func(s *State) (named []*waybillv1.Revocation, err error) {
		for _, name := range request.GetNames() {
			key, r := resource.Key{Kind: revocationKind, Name: name}, s.get(revocationKind, name).GetRevocation()
			if r == nil {
				return nil, notFound(key)
			}
			if seen := request.GetVersion(); seen > 0 && r.GetVersion() > seen && !r.GetLifted() {
				return nil, refuseField(Stale, key, "", "was lifted and made again meanwhile, by "+r.GetAuthor())
			}
			named = append(named, r)
		}
		return named, nil
	})
}

// flip revokes, or lifts if stamp.Lifted is set, what choose finds in the current state.
// One that is already in that state is left alone, since its version says which chains
// it bars. One that would expire is always replaced.
func (c *Catalog) flip(ctx context.Context, stamp *waybillv1.Revocation, choose func(*State) ([]*waybillv1.Revocation, error)) ([]*waybillv1.Revocation, int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, err := c.refresh(ctx)
	if err != nil {
		return nil, 0, err
	}
	revocations, err := choose(before)
	if err != nil {
		return nil, 0, err
	}
	p := newPlan(before)
	stamp.Version, stamp.Time = p.after.Version, timestamppb.New(c.now())
	for i, chosen := range revocations {
		key := resource.Key{Kind: revocationKind, Name: revocation.Name(chosen)}
		old := p.after.resources[key]
		if was := old.GetResource().GetRevocation(); was != nil && was.GetLifted() == stamp.GetLifted() && was.GetExpireTime() == nil {
			revocations[i] = was
			continue
		}
		r := proto.CloneOf(stamp)
		r.Name, r.Revoked, revocations[i] = key.Name, chosen.GetRevoked(), r
		difference := &waybillv1.Difference{Ref: key.Proto(), Action: created}
		if old != nil {
			difference.Action = updated
		}
		p.differences = append(p.differences, difference)
		p.after.resources[key] = &waybillv1.SnapshotResource{
			Resource: &waybillv1.Resource{Kind: &waybillv1.Resource_Revocation{Revocation: r}},
			Created:  cmp.Or(old.GetCreated(), p.after.Version),
		}
	}
	c.sweepRevocations(p)
	version, err := c.carryOut(ctx, stamp.GetAuthor(), p)
	return revocations, version, err
}

// toRevoke returns what a request names, in terms that outlast the provider or the
// bridge through which it names them.
func (s *State) toRevoke(request *waybillv1.RevokeRequest) (chosen []*waybillv1.Revocation, err error) {
	principal := func(issuer, subject string) *waybillv1.Revocation {
		return &waybillv1.Revocation{Revoked: &waybillv1.Revocation_Principal{Principal: &waybillv1.Principal{Issuer: issuer, Subject: subject}}}
	}
	if id := request.GetChain(); id != "" {
		return []*waybillv1.Revocation{{Revoked: &waybillv1.Revocation_Chain{Chain: strings.ToLower(id)}}}, nil
	}
	if name := request.GetClient(); name != "" {
		if s.get(clientKind, name) == nil {
			return nil, notFound(resource.Key{Kind: clientKind, Name: name})
		}
		return []*waybillv1.Revocation{principal(chain.ClientIssuer, name)}, nil
	}
	if name := request.GetProvider(); name != "" {
		provider := s.get(providerKind, name).GetIdentityProvider()
		if provider == nil {
			return nil, notFound(resource.Key{Kind: providerKind, Name: name})
		}
		for _, subject := range request.GetSubjects() {
			chosen = append(chosen, principal(provider.GetIssuer(), subject))
		}
		return chosen, nil
	}

	bridge, path := s.get(bridgeKind, request.GetBridge()).GetBridge(), revocation.AgentPath(request.GetBridge(), request.GetAgent())
	if bridge == nil {
		return nil, notFound(resource.Key{Kind: bridgeKind, Name: request.GetBridge()})
	}
	chosen = append(chosen, &waybillv1.Revocation{Revoked: &waybillv1.Revocation_Agent{Agent: path}})
	if i := slices.IndexFunc(bridge.GetAgents(), func(agent *waybillv1.Agent) bool { return agent.GetName() == request.GetAgent() }); i >= 0 {
		if pin := bridge.GetAgents()[i].GetActorIdentity(); pin != nil {
			chosen = append(chosen, principal(pin.GetIssuer(), pin.GetSubject()))
		}
	}
	return chosen, nil
}
