package catalog

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// What a sealed value is for. A gateway's keys are a Keyring with no secrets.
const (
	secretPurpose      = "secret"
	gatewayKeysPurpose = "gateway keys"
)

// Secrets describes the secrets, by name.
func (s *State) Secrets() []*waybillv1.SecretInfo {
	var secrets []*waybillv1.SecretInfo
	for _, name := range slices.Sorted(maps.Keys(s.secrets)) {
		secrets = append(secrets, &waybillv1.SecretInfo{Name: name, UpdateTime: timestamppb.New(time.Unix(0, s.secrets[name].Updated))})
	}
	return secrets
}

// SetSecret creates or replaces a secret, and returns the new policy version. The
// same value again counts as a change, or this would tell whether a guess was right.
func (c *Catalog) SetSecret(ctx context.Context, author, name, value string) (int64, error) {
	return c.change(ctx, func(before *State) (int64, error) {
		if err := checkWebhookSecret(before, name, value); err != nil {
			return 0, err
		}
		action := created
		if _, exists := before.secrets[name]; exists {
			action = updated
		}
		return c.amend(ctx, author, before, only(action, secretKind, name), func(tx store.Tx) error {
			return tx.PutSealed(ctx, c.vault.Seal(secretPurpose, name, []byte(value), c.now()))
		})
	})
}

// DeleteSecret deletes a secret that nothing refers to, and returns the new policy version.
func (c *Catalog) DeleteSecret(ctx context.Context, author, name string) (int64, error) {
	return c.change(ctx, func(before *State) (int64, error) {
		key := resource.Key{Kind: secretKind, Name: name}
		if _, exists := before.secrets[name]; !exists {
			return 0, notFound(key)
		}
		p := newPlan(before)
		p.remove(key)
		p.after.secrets = maps.Clone(before.secrets)
		delete(p.after.secrets, name)
		if err := p.check(InUse); err != nil {
			return 0, err
		}
		return c.amend(ctx, author, before, only(deleted, secretKind, name), func(tx store.Tx) error {
			return tx.DeleteSealed(ctx, secretPurpose, name)
		})
	})
}
