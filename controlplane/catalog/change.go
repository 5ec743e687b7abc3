package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// What a change does to a resource.
const (
	created   = "created"
	updated   = "updated"
	deleted   = "deleted"
	unchanged = "unchanged"
)

var defaultGateway = resource.Key{Kind: gatewayKind, Name: DefaultGateway}

// A plan is a change that has not been made.
type plan struct {
	before, after *State
	// differences have their Before and After set, as for a dry run.
	differences []*waybillv1.Difference
	// positions has the place in the request of each resource that it names.
	positions map[resource.Key]int
	problems  []*waybillv1.Problem
	stale     []*waybillv1.Problem
}

func newPlan(before *State) *plan {
	after := &State{Version: before.Version + 1, resources: maps.Clone(before.resources), secrets: before.secrets}
	return &plan{before: before, after: after, positions: map[resource.Key]int{}}
}

// planApply returns the plan that applies resources to a state, or why there is none.
func planApply(before *State, resources []*waybillv1.Resource, prune bool) (*plan, error) {
	p := newPlan(before)
	for i, submitted := range resources {
		p.put(i, submitted)
	}
	if prune {
		for _, key := range slices.SortedFunc(maps.Keys(before.resources), resource.Key.Compare) {
			if _, named := p.positions[key]; !named && key != defaultGateway && key.Kind != revocationKind {
				p.remove(key)
			}
		}
	}
	return p, p.check(Invalid)
}

// With returns the state that a proposal would lead to, or why it would be refused.
func (s *State) With(proposal *waybillv1.Proposal) (*State, error) {
	p, err := planApply(s, proposal.GetResources(), proposal.GetPrune())
	if err != nil {
		return nil, err
	}
	for _, name := range proposal.GetDeletedPolicies() {
		key := resource.Key{Kind: policyKind, Name: name}
		if s.resources[key] == nil {
			return nil, notFound(key)
		}
		p.remove(key) // Nothing refers to a policy, so the check still holds.
	}
	return p.after, nil
}

func (p *plan) put(position int, submitted *waybillv1.Resource) {
	key := resource.Ref(submitted)
	report := func(field, message string) {
		p.problems = append(p.problems, &waybillv1.Problem{Ref: key.Proto(), Field: field, Message: message, Index: new(int32(position))})
	}
	if key.Kind == "" {
		report("", "must hold one of "+strings.Join(resource.Kinds(), ", "))
		return
	}
	if _, twice := p.positions[key]; twice {
		report("name", "appears twice in this apply")
		return
	}
	p.positions[key] = position

	old, exists := p.before.resources[key]
	p.expect(key, resource.Version(submitted))
	wanted := resource.WithVersion(submitted, resource.Version(old.GetResource()))
	normalize(wanted)
	difference := &waybillv1.Difference{Ref: key.Proto(), Action: unchanged}
	p.differences = append(p.differences, difference)
	if exists && proto.Equal(wanted, old.GetResource()) {
		return
	}
	checkAlone(submitted, report)
	item := &waybillv1.SnapshotResource{Resource: resource.WithVersion(wanted, p.after.Version), Created: p.after.Version}
	difference.Action, difference.After = created, item.GetResource()
	if exists {
		difference.Action, difference.Before, item.Created = updated, old.GetResource(), old.GetCreated()
	}
	p.after.resources[key] = item
}

// normalize drops trailing slashes that mean nothing, so that they are no change.
func normalize(r *waybillv1.Resource) {
	if gateway := r.GetGateway(); gateway != nil {
		gateway.Url = strings.TrimRight(gateway.GetUrl(), "/")
	}
	if bridge := r.GetBridge(); bridge.GetAgentHost() != "" {
		bridge.AgentHost = new(strings.TrimRight(bridge.GetAgentHost(), "/"))
	}
}

func (p *plan) remove(key resource.Key) {
	p.differences = append(p.differences, &waybillv1.Difference{Ref: key.Proto(), Action: deleted, Before: p.before.resources[key].GetResource()})
	delete(p.after.resources, key)
}

// checkAllNew refuses a plan that names a resource which already exists.
func (p *plan) checkAllNew() error {
	var taken []*waybillv1.Problem
	for key := range p.positions {
		if p.before.resources[key] != nil {
			taken = append(taken, p.problem(key, "name", "is already taken"))
		}
	}
	if len(taken) > 0 {
		return refuse(Stale, taken)
	}
	return nil
}

// Apply creates or replaces resources: all of them, or none.
func (c *Catalog) Apply(ctx context.Context, author string, request *waybillv1.ApplyResourcesRequest) (*waybillv1.ApplyResourcesResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, err := c.refresh(ctx)
	if err != nil {
		return nil, err
	}
	p, err := planApply(before, request.GetResources(), request.GetPrune())
	if err == nil {
		err = c.checkWebhookSecrets(p)
	}
	if err == nil && request.GetCreateOnly() {
		err = p.checkAllNew()
	}
	if err != nil {
		return nil, err
	}
	response := &waybillv1.ApplyResourcesResponse{Version: before.Version, Differences: p.differences}
	if request.GetDryRun() {
		return response, nil
	}
	if response.Version, err = c.carryOut(ctx, author, p); err != nil {
		return nil, err
	}
	for _, difference := range p.differences {
		difference.Before, difference.After = nil, nil
	}
	return response, nil
}

// Delete deletes a resource, which must be at version unless that is 0. It returns
// the policy version then in force.
func (c *Catalog) Delete(ctx context.Context, author string, key resource.Key, version int64) (int64, error) {
	return c.change(ctx, func(before *State) (int64, error) {
		switch {
		case before.resources[key] == nil:
			return 0, notFound(key)
		case key == defaultGateway:
			return 0, refuseField(InUse, key, "", "cannot be deleted")
		case key.Kind == revocationKind:
			return 0, refuseField(InUse, key, "", onlyByRevoking)
		}
		p := newPlan(before)
		p.expect(key, version)
		p.remove(key)
		if err := p.check(InUse); err != nil {
			return 0, err
		}
		return c.carryOut(ctx, author, p)
	})
}

// change runs edit on the state in force, while no other change is being made here.
// edit returns the policy version that is in force after it.
func (c *Catalog) change(ctx context.Context, edit func(before *State) (int64, error)) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, err := c.refresh(ctx)
	if err != nil {
		return 0, err
	}
	return edit(before)
}

// carryOut commits a plan, if it changes anything, and returns the version in force.
func (c *Catalog) carryOut(ctx context.Context, author string, p *plan) (int64, error) {
	var changed []*waybillv1.ChangedResource
	var rows []store.Resource
	for _, difference := range p.differences {
		if difference.GetAction() == unchanged {
			continue
		}
		key := resource.KeyOf(difference.GetRef())
		change := &waybillv1.ChangedResource{Ref: difference.GetRef(), Action: difference.GetAction()}
		row := store.Resource{Kind: key.Kind, Name: key.Name, Version: p.after.Version}
		if item := p.after.resources[key]; item != nil {
			body, err := proto.MarshalOptions{Deterministic: true}.Marshal(item.GetResource())
			if err != nil {
				return 0, err
			}
			row.Body, row.Created, change.Digest = body, item.GetCreated(), receipt.Digest(body)
		}
		changed, rows = append(changed, change), append(rows, row)
	}
	if len(rows) == 0 {
		return p.before.Version, nil
	}
	return c.amend(ctx, author, p.before, changed, func(tx store.Tx) error {
		for _, row := range rows {
			if err := tx.PutResource(ctx, row); err != nil {
				return err
			}
			if err := c.keepKeys(ctx, tx, row); err != nil {
				return err
			}
		}
		if err := endConnections(ctx, tx, p); err != nil {
			return err
		}
		return c.voidRequests(ctx, tx, p)
	})
}

// only is how the log lists a change to one thing that is not a resource, such as a secret.
func only(action, kind, name string) []*waybillv1.ChangedResource {
	return []*waybillv1.ChangedResource{{Ref: &waybillv1.ResourceRef{Kind: kind, Name: name}, Action: action}}
}

// amend logs a change to a state with the rows that write stores, and returns its version.
func (c *Catalog) amend(ctx context.Context, author string, before *State, changed []*waybillv1.ChangedResource, write func(store.Tx) error) (int64, error) {
	if err := c.permit(ctx, before); err != nil {
		return 0, err
	}
	change := &waybillv1.Change{Id: receipt.NewID(), Author: author, Version: before.Version + 1, Resources: changed}
	return change.GetVersion(), c.log.Amend(ctx, change, write)
}
