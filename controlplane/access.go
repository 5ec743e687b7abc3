package controlplane

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/waybill-gateway/waybill/controlplane/store"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
)

// A role is what a token is for.
type role string

const (
	admin   role = "admin"
	replica role = "replica"
)

// access says who may call each procedure. One that is not listed is not served.
var access = map[string][]role{
	api.ResourceServiceGetResourceProcedure:    {admin},
	api.ResourceServiceListResourcesProcedure:  {admin},
	api.ResourceServiceApplyResourcesProcedure: {admin},
	api.ResourceServiceDeleteResourceProcedure: {admin},

	api.SecretServiceSetSecretProcedure:    {admin},
	api.SecretServiceListSecretsProcedure:  {admin},
	api.SecretServiceDeleteSecretProcedure: {admin},

	api.ReceiptServiceListReceiptsProcedure:   {admin},
	api.ReceiptServiceFollowReceiptsProcedure: {admin},
	api.ReceiptServiceTraceReceiptProcedure:   {admin},
	api.ReceiptServiceGetReceiptProcedure:     {admin},
	api.ReceiptServiceGetCheckpointProcedure:  {admin},

	api.LogServiceListChangesProcedure:      {admin},
	api.LogServiceReadLogProcedure:          {admin},
	api.LogServiceProveConsistencyProcedure: {admin},
	api.LogServicePruneLogProcedure:         {admin},

	api.PolicyServiceExplainReceiptProcedure: {admin},
	api.PolicyServiceReplayReceiptsProcedure: {admin},
	api.PolicyServiceCheckCallsProcedure:     {admin},

	api.ReplicaServiceWatchSnapshotsProcedure: {replica},
	api.ReplicaServiceCommitProcedure:         {replica},
	api.ReplicaServiceLookUpOwnersProcedure:   {replica},
	api.ReplicaServiceGetAttributesProcedure:  {replica},

	"/grpc.health.v1.Health/Check":                                   {admin, replica},
	"/grpc.health.v1.Health/Watch":                                   {admin, replica},
	"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo":      {admin, replica},
	"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": {admin, replica},
}

// newToken returns a token for the API. Its prefix lets secret scanners find it.
func newToken() string { return "waybill_" + rand.Text() }

// hashToken needs no salt or stretching, because tokens are random.
func hashToken(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

type callerKey struct{}

// caller returns the token that the request was made with.
func caller(ctx context.Context) store.Token {
	return ctx.Value(callerKey{}).(store.Token)
}

func (c *Controller) token(ctx context.Context, hash []byte) (store.Token, error) {
	token, err := c.db.Token(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		err = connect.NewError(connect.CodeUnauthenticated, errors.New("the token is not one of this controller's"))
	}
	return token, err
}

// recheck returns an error if a stream's token has been deleted. Only a change can do
// that, so it looks only if version is not the one that it last checked at.
func (c *Controller) recheck(ctx context.Context, checked *int64, version int64) (err error) {
	if *checked != version {
		*checked = version
		_, err = c.token(ctx, caller(ctx).Hash)
	}
	return err
}

// authorize returns a request's token, if that may call its procedure.
func (c *Controller) authorize(request *http.Request) (store.Token, error) {
	scheme, text, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return store.Token{}, connect.NewError(connect.CodeUnauthenticated, errors.New("every call needs the header Authorization: Bearer TOKEN"))
	}
	token, err := c.token(request.Context(), hashToken(strings.TrimSpace(text)))
	if err != nil {
		return store.Token{}, err
	}
	roles, served := access[request.URL.Path]
	if !served {
		return store.Token{}, connect.NewError(connect.CodeUnimplemented, errors.New("no such procedure"))
	}
	if !slices.Contains(roles, role(token.Role)) {
		return store.Token{}, connect.NewError(connect.CodePermissionDenied, fmt.Errorf("%s needs the role %s, and this token has %s", request.URL.Path, roles[0], token.Role))
	}
	return token, nil
}
