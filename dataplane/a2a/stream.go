package a2a

import (
	"errors"
	"io"
	"net/http"

	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/sse"
)

// relayEvents passes an event stream on. If it is cut short, its last event says why.
func (c *call) relayEvents(pass *gate.Pass, response *http.Response) {
	defer response.Body.Close()
	c.copyHeaders(pass, response)
	stream := sse.Open(c.w, sse.Options{Heartbeat: c.Heartbeat, Scrub: pass.Scrub})
	defer stream.Close()

	err := stream.Relay(sse.NewReader(response.Body, c.Gate.MaxBodyBytes()), func(event *sse.Event) error {
		read := readReply
		if string(event.Type) == "error" {
			read = readFailure
		}
		p, err := read(event.Data, c.dialect, c.op)
		if err == nil {
			event.Data, err = c.reveal(pass, event.Data, p)
		}
		return err
	})
	if err == nil {
		err = pass.Finish(gate.Outcome{})
	}
	if err != nil {
		_ = stream.Send(c.errorEvent(pass.Fail(err)))
	}
}

// relayFrames passes a gRPC stream on. If it is cut short, its status says why.
func (c *call) relayFrames(pass *gate.Pass, response *http.Response) {
	defer response.Body.Close()
	c.copyHeaders(pass, response)
	c.w.Header().Set("Content-Type", "application/grpc")

	err := sse.Flush(c.w, nil)
	for err == nil {
		err = c.relayFrame(pass, response)
	}
	var status grpcStatus
	if errors.Is(err, io.EOF) {
		status, err = endOf(pass, response)
	}
	if err == nil {
		err = pass.Finish(gate.Outcome{Failed: status.code != code.Code_OK, ErrorCode: int32(status.code)})
	}
	if err != nil {
		status = c.grpcStatus(pass.Fail(err))
	}
	status.write(c.w.Header(), http.TrailerPrefix)
}

func (c *call) relayFrame(pass *gate.Pass, response *http.Response) error {
	sse.Recycle(response.Body)
	wire, read, err := c.readMessage(pass, response)
	if err != nil {
		return err
	}
	if wire, err = c.reveal(pass, wire, read); err != nil {
		return err
	}
	return sse.Flush(c.w, frame(wire))
}

// reveal returns the caller's copy of an event, once any new id in it is the caller's.
func (c *call) reveal(pass *gate.Pass, received []byte, read *reply) ([]byte, error) {
	if read.rejectsGateway() {
		return nil, pass.Rejected()
	}
	if err := pass.Reveal(read.outcome); err != nil {
		return nil, err
	}
	return c.edited(received, read)
}
