package controlplane

import (
	"context"
	"net/http"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/grpcreflect/v2"

	"github.com/waybill-gateway/waybill/controlplane/console"
	"github.com/waybill-gateway/waybill/controlplane/signin"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/quota"
)

// maxRequestBytes limits one message. It holds an apply of 100,000 ordinary policies.
const maxRequestBytes = 32 << 20

func (c *Controller) newRoutes() http.Handler {
	server := connect.NewServer(c.edge)
	api.RegisterResourceServiceHandler(server, resourceService{c})
	api.RegisterSecretServiceHandler(server, secretService{c})
	api.RegisterReceiptServiceHandler(server, receiptService{c})
	api.RegisterActivityServiceHandler(server, activityService{c})
	api.RegisterConsoleServiceHandler(server, consoleService{c})
	api.RegisterLogServiceHandler(server, logService{c})
	api.RegisterPolicyServiceHandler(server, newPolicyService(c))
	api.RegisterRevocationServiceHandler(server, revocationService{c})
	api.RegisterAccessServiceHandler(server, accessService{c})
	api.RegisterApprovalServiceHandler(server, approvalService{c})
	api.RegisterKeyServiceHandler(server, keyService{c})
	api.RegisterReplicaTokenServiceHandler(server, replicaTokenService{c})
	api.RegisterRosterServiceHandler(server, rosterService{c})
	api.RegisterConnectionServiceHandler(server, connectionService{c})
	api.RegisterReplicaServiceHandler(server, replicaService{c})
	c.health.register(server)
	grpcreflect.Register(server)

	mux := http.NewServeMux()
	connecthttp.Mount(mux, server, append(quota.LimitMessages(maxRequestBytes), connecthttp.WithConditionalOptions(strictCodecs))...)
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
		_ = connecthttp.NewErrorWriter().Write(w, request, errDraining())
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
		_ = connecthttp.NewErrorWriter().Write(w, request, c.answer(ctx, err))
		return
	}
	leave, err := c.enter(w, request, v)
	if err != nil {
		_ = connecthttp.NewErrorWriter().Write(w, request, c.answer(ctx, err))
		return
	}
	defer leave()
	c.routes.ServeHTTP(w, request.WithContext(context.WithValue(ctx, responseKey{}, w)))
}
