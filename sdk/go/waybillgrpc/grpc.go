// Package waybillgrpc fits the guard to a server on grpc-go.
package waybillgrpc

import (
	"context"
	"io"
	"net/http"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/waybill-gateway/waybill/internal/receipt"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
)

var statusCodes = map[int]codes.Code{
	http.StatusUnauthorized:          codes.Unauthenticated,
	http.StatusForbidden:             codes.PermissionDenied,
	http.StatusRequestEntityTooLarge: codes.ResourceExhausted,
	http.StatusTooManyRequests:       codes.ResourceExhausted,
	http.StatusInternalServerError:   codes.Internal,
}

// Guarded returns a registrar whose services are served by server behind guard.
//
// It intercepts here because a grpc.UnaryServerInterceptor sees a message only once
// it is decoded, and a receipt is bound to the bytes. A receipt covers one request
// message, so a stream gets no second one.
func Guarded(server grpc.ServiceRegistrar, guard *waybill.Guard) grpc.ServiceRegistrar {
	return registrar{server, guard}
}

type registrar struct {
	server grpc.ServiceRegistrar
	guard  *waybill.Guard
}

func (r registrar) RegisterService(service *grpc.ServiceDesc, implementation any) {
	guarded := *service
	guarded.Methods, guarded.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, method := range service.Methods {
		guarded.Methods[i].Handler = func(server any, ctx context.Context, receive func(any) error, next grpc.UnaryServerInterceptor) (any, error) {
			request, err := r.check(ctx, receive)
			if err != nil {
				return nil, err
			}
			return method.Handler(server, request.ctx, request.RecvMsg, next)
		}
	}
	for i, method := range service.Streams {
		guarded.Streams[i].Handler = func(server any, stream grpc.ServerStream) error {
			request, err := r.check(stream.Context(), stream.RecvMsg)
			if err != nil {
				return err
			}
			request.ServerStream = stream
			return method.Handler(server, request)
		}
	}
	r.server.RegisterService(&guarded, implementation)
}

func (r registrar) check(ctx context.Context, receive func(any) error) (*checked, error) {
	header := http.Header{}
	incoming, _ := metadata.FromIncomingContext(ctx)
	for name, values := range incoming {
		header[http.CanonicalHeaderKey(name)] = values
	}
	path, _ := grpc.Method(ctx)
	var body []byte
	hop, refusal := r.guard.Check(ctx, waybill.Request{
		Method: http.MethodPost, Path: path, Header: header,
		ReadBody: func(int64) ([]byte, error) {
			// Empty has no fields, so it keeps the whole message, byte for byte, as unknown ones.
			var message emptypb.Empty
			err := receive(&message)
			body = message.ProtoReflect().GetUnknown()
			return body, err
		},
	})
	if refusal != nil {
		return nil, status.Error(statusCodes[refusal.Status], refusal.Error())
	}
	incoming.Delete("Authorization")
	incoming.Delete(receipt.ProofHeader)
	return &checked{ctx: waybill.WithHop(metadata.NewIncomingContext(ctx, incoming), hop), body: body}, nil
}

// checked gives a handler the very bytes that the guard checked.
type checked struct {
	grpc.ServerStream
	ctx      context.Context
	body     []byte
	received bool
}

func (c *checked) Context() context.Context { return c.ctx }

func (c *checked) RecvMsg(into any) error {
	if c.received {
		return io.EOF
	}
	c.received = true
	message, ok := into.(proto.Message)
	if !ok || proto.Unmarshal(c.body, message) != nil {
		return status.Errorf(codes.Internal, "cannot decode the request as %T", into)
	}
	return nil
}
