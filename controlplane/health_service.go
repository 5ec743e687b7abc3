package controlplane

import (
	"context"

	"connectrpc.com/connect/v2"
	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// register serves grpc.health.v1.Health for the services that server has. Call it once, before any change.
func (h *health) register(server *connect.Server) {
	h.grpc = grpchealth.NewServer()
	for spec := range server.Specs() {
		service := spec.Schema.(protoreflect.MethodDescriptor).Parent().FullName()
		h.grpc.SetServingStatus(string(service), healthv1.HealthCheckResponse_SERVING)
	}
	methods := healthv1.File_grpc_health_v1_health_proto.Services().ByName("Health").Methods()
	server.Register(
		connect.Method{Handler: h.check, Spec: connect.Spec{
			Procedure: healthv1.Health_Check_FullMethodName, StreamType: connect.StreamTypeUnary, Schema: methods.ByName("Check"),
		}},
		connect.Method{Handler: h.watch, Spec: connect.Spec{
			Procedure: healthv1.Health_Watch_FullMethodName, StreamType: connect.StreamTypeServer, Schema: methods.ByName("Watch"),
		}},
	)
}

func (h *health) check(ctx context.Context, _ connect.Spec, stream connect.ServerStream) error {
	request := new(healthv1.HealthCheckRequest)
	if err := stream.Receive(request); err != nil {
		return err
	}
	response, err := h.grpc.Check(ctx, request)
	if err != nil {
		return connect.NewError(connect.CodeNotFound, "no such service")
	}
	return stream.Send(response)
}

func (h *health) watch(ctx context.Context, _ connect.Spec, stream connect.ServerStream) error {
	request := new(healthv1.HealthCheckRequest)
	if err := stream.Receive(request); err != nil {
		return err
	}
	// A watch ends only when its caller has gone, or may hear no more.
	_ = h.grpc.Watch(request, watcher{ctx: ctx, stream: stream})
	return context.Canceled
}

// A watcher is as much of a gRPC stream as Watch uses.
type watcher struct {
	grpc.ServerStream
	ctx    context.Context
	stream connect.ServerStream
}

func (w watcher) Context() context.Context { return w.ctx }

func (w watcher) Send(response *healthv1.HealthCheckResponse) error { return w.stream.Send(response) }
