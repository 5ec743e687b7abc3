package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/signin"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A visit is one request, and what is known of who makes it.
type visit struct {
	procedure, credential string

	// version is the policy version at which the rest was last found to hold.
	version int64
	author  string
	roles   []role
	// A JWT or a sign-in gives a principal, and a replica's token a gateway.
	principal *chain.Principal
	gateway   string
	// sessionEnd is when a sign-in's token expires.
	sessionEnd time.Time
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }

// caller returns who is signed in, or nil for a token such as admin.token.
func caller(ctx context.Context) *chain.Principal { return visitOf(ctx).principal }

// author returns the caller's name for the log.
func author(ctx context.Context) string { return visitOf(ctx).author }

// gatewayOf returns the gateway of the replica that calls.
func gatewayOf(ctx context.Context) string { return visitOf(ctx).gateway }

// holds reports whether the caller has a role.
func holds(ctx context.Context, r role) bool { return visitOf(ctx).holds(r) }

func (v *visit) holds(r role) bool {
	return slices.Contains(v.roles, r) || r == auditor && slices.Contains(v.roles, admin)
}

// newToken returns a token for the API. Its prefix lets secret scanners find it.
func newToken() string { return "waybill_" + rand.Text() }

func bearerToken(header http.Header) string {
	if scheme, text, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(text)
	}
	return ""
}

// permit checks the author of a change once more, if other changes were made while it
// waited its turn. Otherwise an admin could lift the revocation that it queued behind.
func (c *Controller) permit(ctx context.Context, state *catalog.State) error {
	// The first start makes its change on no visit.
	if v, visiting := ctx.Value(visitKey{}).(*visit); visiting && v.version != state.Version {
		return c.authorize(ctx, v, state)
	}
	return nil
}

// authorize finds who makes a visit, and returns an error unless they may. state is nil,
// except from within a change, which holds the catalog's lock and so must supply it.
func (c *Controller) authorize(ctx context.Context, v *visit, state *catalog.State) error {
	if v.credential == "" {
		return connect.NewError(connect.CodeUnauthenticated, "every call needs the header Authorization: Bearer TOKEN")
	}
	head, err := c.log.Head(ctx)
	if err != nil {
		return err
	}
	if isJWT := strings.Contains(v.credential, "."); isJWT || signin.IsToken(v.credential) {
		err = c.signIn(ctx, v, state)
	} else {
		err = c.lookUpToken(ctx, v)
	}
	if err != nil {
		return err
	}
	roles, served := access[v.procedure]
	if !served {
		return connect.NewError(connect.CodeUnimplemented, "no such procedure")
	}
	if !slices.ContainsFunc(roles, v.holds) {
		return permissionDenied("%s needs the role %s, which %s does not have", v.procedure, roles[0], v.author)
	}
	v.version = head.Version
	return nil
}

// recheck returns an error if the caller has lost the right to a call that is under
// way. A token can lose it only by a change, but a principal's credential also ends.
func (c *Controller) recheck(ctx context.Context) error {
	v := visitOf(ctx)
	if head, err := c.log.Head(ctx); err != nil || v.principal == nil && v.version == head.Version {
		return err
	}
	return c.authorize(ctx, v, nil)
}

func (c *Controller) lookUpToken(ctx context.Context, v *visit) error {
	token, err := c.db.Token(ctx, receipt.Hash(v.credential))
	if errors.Is(err, store.ErrNotFound) {
		return connect.NewError(connect.CodeUnauthenticated, "the token is not one of this controller's, or has been revoked")
	}
	v.author, v.roles, v.gateway = token.Name, []role{role(token.Role)}, token.Gateway
	return err
}
