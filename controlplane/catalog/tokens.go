package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// ErrExists is wrapped by the error for a name that is taken.
var ErrExists = errors.New("already exists")

// ReplaceToken makes token the only one of its name, and returns the new policy version.
func (c *Catalog) ReplaceToken(ctx context.Context, author string, token store.Token) (int64, error) {
	token.Author, token.Created = author, c.now().UnixNano()
	return c.changeToken(ctx, author, token.Name, updated, func(*State, bool) error { return nil },
		func(tx store.Tx) error { return tx.PutToken(ctx, token) })
}

// CreateReplicaToken adds a token for a gateway's replicas, and returns the new policy version.
func (c *Catalog) CreateReplicaToken(ctx context.Context, author string, token store.Token) (int64, error) {
	token.Author, token.Created = author, c.now().UnixNano()
	return c.changeToken(ctx, author, token.Name, created, func(before *State, exists bool) error {
		if exists {
			return fmt.Errorf("the replica token %q %w", token.Name, ErrExists)
		}
		return before.checkGateway(token.Gateway)
	}, func(tx store.Tx) error { return tx.PutToken(ctx, token) })
}

// RevokeReplicaToken deletes a replica's token, and returns the new policy version.
func (c *Catalog) RevokeReplicaToken(ctx context.Context, author, name string) (int64, error) {
	return c.changeToken(ctx, author, name, deleted, func(_ *State, exists bool) error {
		if !exists {
			return fmt.Errorf("the replica token %q %w", name, ErrNotFound)
		}
		return nil
	}, func(tx store.Tx) error { return tx.DeleteToken(ctx, name) })
}

// ReplicaTokens returns the tokens of a gateway's replicas, or for "" of all.
func (c *Catalog) ReplicaTokens(ctx context.Context, gateway string) ([]store.Token, error) {
	tokens, err := c.reader.ReplicaTokens(ctx)
	if err != nil || gateway == "" {
		return tokens, err
	}
	state, err := c.Current(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(tokens, func(t store.Token) bool { return t.Gateway != gateway }), state.checkGateway(gateway)
}

// changeToken logs what write does to a token. First check may refuse it, given whether
// a replica token has that name.
func (c *Catalog) changeToken(ctx context.Context, author, name, action string, check func(before *State, exists bool) error, write func(store.Tx) error) (int64, error) {
	return c.change(ctx, func(before *State) (int64, error) {
		tokens, err := c.reader.ReplicaTokens(ctx)
		if err != nil {
			return 0, err
		}
		if err := check(before, slices.ContainsFunc(tokens, func(t store.Token) bool { return t.Name == name })); err != nil {
			return 0, err
		}
		return c.amend(ctx, author, before, only(action, tokenKind, name), write)
	})
}

func (s *State) checkGateway(name string) error {
	if s.get(gatewayKind, name) == nil {
		return notFound(resource.Key{Kind: gatewayKind, Name: name})
	}
	return nil
}
