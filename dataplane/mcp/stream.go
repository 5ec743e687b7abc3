package mcp

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/sse"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// hold ends the call's stream when the authority behind it ends, until it is released.
func (c *call) hold(ctx context.Context, end context.CancelCauseFunc) (release func()) {
	hold := c.pass.HoldForAnswer
	if c.method.standing || c.id == nil {
		hold = c.pass.Hold
	}
	held, letGo := hold(ctx)
	stop := context.AfterFunc(held, func() { end(context.Cause(held)) })
	return func() {
		stop()
		letGo()
	}
}

// A relay passes on one stream of the upstream's.
type relay struct {
	*call
	stream *sse.Stream
	sealer sealer
	// answered is set once the request has had its response, and resumable once the
	// caller holds an event id with which to ask for the rest.
	answered, resumable bool
}

// relay passes on events until the stream ends, records how it did, and tells the caller.
func (c *call) relay(body io.Reader) {
	r := relay{call: c, sealer: c.sealer(c.pass.Snapshot(), c.pass.Route())}
	r.stream = sse.Open(c.w, sse.Options{Heartbeat: c.heartbeat, Scrub: c.pass.Scrub})
	defer r.stream.Close()

	events := sse.NewReader(body, c.gate.MaxBodyBytes())
	event, err := events.Next()
	for ; err == nil; event, err = events.Next() {
		if err = r.send(event); err != nil {
			break
		}
	}
	switch closed := errors.Is(err, io.EOF); {
	case r.answered || closed && c.id == nil:
		_ = c.pass.Finish(gate.Outcome{})
	case closed && r.resumable:
		_ = c.pass.Fail(receipt.Refuse(receipt.StreamEnded, "the server will answer on a resumed stream"))
	case closed:
		r.abort(receipt.Refuse(receipt.UpstreamLost, "the server closed its stream without answering, and the call may have run"))
	default:
		r.abort(err)
	}
}

func (r *relay) send(event sse.Event) error {
	if len(event.Type) > 0 && string(event.Type) != "message" {
		// MCP gives other types no meaning, so what they hold cannot be vetted.
		event.Data = nil
	}
	if len(bytes.TrimSpace(event.Data)) > 0 {
		r.pass.Scrub(event.Data)
		message, err := r.vet(event.Data)
		if err != nil {
			return err
		}
		final := message.answers && r.id != nil && !r.answered
		if final {
			err = r.pass.Finish(message.outcome)
		} else if err = r.pass.CheckInTouch(); err == nil {
			err = r.pass.Reveal(message.outcome)
		}
		if err != nil {
			return err
		}
		event.Data, r.answered = message.data, r.answered || final
	}
	if len(event.ID) > 0 {
		event.ID = []byte(r.sealer.seal(lastEventHeader, r.session, string(event.ID)))
	}
	if event.ID != nil {
		r.resumable = len(event.ID) > 0
	}
	if event.Data == nil {
		if event.Type = nil; event.ID == nil && event.Retry == nil && event.Comment == nil {
			return nil
		}
	}
	return r.stream.Send(event)
}

// abort gives a request its error. But an error ends a call for good, so one that
// can still be answered on a resumed stream gets the reason in a comment, as does a
// GET, which has no id to answer.
func (r *relay) abort(err error) {
	refusal := r.pass.Fail(err)
	passing := refusal.Reason == receipt.StreamEnded || refusal.Reason == receipt.UpstreamLost
	if r.id == nil || r.resumable && passing {
		_ = r.stream.Send(sse.Event{Comment: []byte(" " + refusal.Error())})
	} else {
		_ = r.stream.Send(sse.Event{Data: r.failure(refusal, wording{}).Encode()})
	}
}
