package apiclient

import (
	"errors"
	"io"
	"iter"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// At returns what the generated clients take, for the services at url. Its replies have no limit, since
// a snapshot holds every resource, and are not compressed, since that costs more than it saves.
func At(client connecthttp.HTTPClient, url string, interceptors ...connect.ClientInterceptor) *connect.Client {
	return connect.NewClient(connecthttp.NewTransport(client, url, connecthttp.WithReadMaxBytes(0), connecthttp.WithCompressors()), interceptors...)
}

// A Stream is the reply to a call that streams.
type Stream[Message any] interface {
	Receive() (*Message, error)
	Close() error
}

// Messages yields what a call streams and then its error, if it has one. It takes both of the
// call's results, and closes the stream when the loop ends.
func Messages[Message any](stream Stream[Message], err error) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		if err != nil {
			yield(nil, err)
			return
		}
		defer stream.Close()
		for {
			message, err := stream.Receive()
			if errors.Is(err, io.EOF) || !yield(message, err) || err != nil {
				return
			}
		}
	}
}

// Problems returns what a controller found wrong with a request, field by field.
func Problems(err error) []*waybillv1.Problem {
	if refusal, ok := errors.AsType[*connect.Error](err); ok {
		for _, detail := range refusal.Details() {
			value, _ := connectproto.UnmarshalErrorDetail(detail)
			if listed, ok := value.(*waybillv1.Problems); ok {
				return listed.GetProblems()
			}
		}
	}
	return nil
}
