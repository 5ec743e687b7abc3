package controlplane

import (
	"context"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect"

	"github.com/waybill-gateway/waybill/controlplane/console"
	"github.com/waybill-gateway/waybill/controlplane/signin"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/quota"
)

// maxRequestBytes limits one message. It holds an apply of 100,000 ordinary policies.
const maxRequestBytes = 32 << 20

func (c *Controller) newRoutes() http.Handler {
	common := connect.WithHandlerOptions(
		quota.LimitMessages(maxRequestBytes),
		connect.WithInterceptors(edge{c}),
	)
	strict := connect.WithHandlerOptions(common,
		connect.WithCodec(binaryCodec{}), connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")))

	services := []string{
		api.ResourceServiceName, api.SecretServiceName, api.ReceiptServiceName, api.LogServiceName, api.PolicyServiceName,
		api.AccessServiceName, api.RevocationServiceName, api.ApprovalServiceName, api.ConnectionServiceName,
		api.ActivityServiceName, api.ConsoleServiceName,
		api.KeyServiceName, api.ReplicaTokenServiceName, api.RosterServiceName, api.ReplicaServiceName,
	}
	reflector := grpcreflect.NewStaticReflector(append(services, grpchealth.HealthV1ServiceName)...)
	mux := http.NewServeMux()
	mux.Handle(api.NewResourceServiceHandler(resourceService{c}, strict))
	mux.Handle(api.NewSecretServiceHandler(secretService{c}, strict))
	mux.Handle(api.NewReceiptServiceHandler(receiptService{c}, strict))
	mux.Handle(api.NewActivityServiceHandler(activityService{c}, strict))
	mux.Handle(api.NewConsoleServiceHandler(consoleService{c}, strict))
	mux.Handle(api.NewLogServiceHandler(logService{c}, strict))
	mux.Handle(api.NewPolicyServiceHandler(newPolicyService(c), strict))
	mux.Handle(api.NewRevocationServiceHandler(revocationService{c}, strict))
	mux.Handle(api.NewAccessServiceHandler(accessService{c}, strict))
	mux.Handle(api.NewApprovalServiceHandler(approvalService{c}, strict))
	mux.Handle(api.NewKeyServiceHandler(keyService{c}, strict))
	mux.Handle(api.NewReplicaTokenServiceHandler(replicaTokenService{c}, strict))
	mux.Handle(api.NewRosterServiceHandler(rosterService{c}, strict))
	mux.Handle(api.NewConnectionServiceHandler(connectionService{c}, strict))
	mux.Handle(api.NewReplicaServiceHandler(replicaService{c}, strict))
	mux.Handle(grpchealth.NewHandler(c.health.watch(services), common))
	mux.Handle(grpcreflect.NewHandlerV1(reflector, common))
	mux.Handle(grpcreflect.NewHandlerV1Alpha(reflector, common))
	listener.MountProbes(mux, c.Health)
	return mux
}

// ServeHTTP checks a request's token before any of its body is read, and serves it.
func (c *Controller) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	// The console calls back in here, so it must not hold the lock itself.
	if console.Serves(request.URL.Path) {
		c.console.ServeHTTP(w, request)
		return
	}
	c.serving.RLock()
	defer c.serving.RUnlock()
	if c.closers == nil {
		_ = connect.NewErrorWriter().Write(w, request, errDraining())
		return
	}
	if path := request.URL.Path; path == "/healthz" || path == "/readyz" {
		c.routes.ServeHTTP(w, request)
		return
	}
	if strings.HasPrefix(request.URL.Path, signin.Prefix) {
		c.desk.ServeHTTP(w, request)
		return
	}
	v := &visit{procedure: request.URL.Path, credential: bearerToken(request.Header)}
	ctx := context.WithValue(request.Context(), visitKey{}, v)
	if err := c.authorize(ctx, v, nil); err != nil {
		if connect.CodeOf(err) == connect.CodeUnauthenticated {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		_ = connect.NewErrorWriter().Write(w, request, c.answer(ctx, err))
		return
	}
	leave, err := c.enter(w, request, v)
	if err != nil {
		_ = connect.NewErrorWriter().Write(w, request, c.answer(ctx, err))
		return
	}
	defer leave()
	c.routes.ServeHTTP(w, request.WithContext(context.WithValue(ctx, responseKey{}, w)))
}
