package a2a

import (
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/sse"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// An answer is all that an agent said to a call that is not a stream.
type answer struct {
	response *http.Response
	// body is scrubbed, and reply is what was read in it, if it is not empty.
	body  []byte
	reply *reply
	// status is for gRPC.
	status  grpcStatus
	outcome gate.Outcome
}

func (c *call) relayAnswer(pass *gate.Pass, response *http.Response) error {
	a, err := c.readAnswer(pass, response)
	if err != nil {
		return err
	}
	if c.op.name == getExtendedCard && !a.outcome.Failed {
		published, err := c.publisher(pass.Snapshot(), pass.Route()).publish(a.reply.result.Raw(), c.card.endpoints)
		if err != nil {
			return err
		}
		a.reply.result.Replace(published)
	}
	return c.finish(pass, a)
}

func (c *call) readAnswer(pass *gate.Pass, response *http.Response) (a *answer, err error) {
	a = &answer{response: response}
	if c.binding == bindingGRPC {
		err = c.readGRPCAnswer(pass, a)
	} else {
		err = c.readHTTPAnswer(pass, a)
	}
	if a.reply != nil {
		if a.outcome = a.reply.outcome; a.reply.rejectsGateway() {
			err = pass.Rejected()
		}
	}
	if a.status.code != code.Code_OK {
		a.outcome.ErrorCode = int32(a.status.code)
	}
	a.outcome.Failed = a.outcome.Failed || a.status.code != code.Code_OK || response.StatusCode >= http.StatusBadRequest
	return a, err
}

func (c *call) readHTTPAnswer(pass *gate.Pass, a *answer) (err error) {
	status := a.response.StatusCode
	if sse.IsStream(a.response.Header) {
		_ = a.response.Body.Close()
		return receipt.Refuse(receipt.UpstreamInvalid, "the agent answered %d with a stream that was not asked for", status)
	}
	if a.body, err = pass.ReadReply(a.response); err != nil {
		return err
	}
	if len(a.body) == 0 && c.op.void && status < http.StatusBadRequest {
		return nil
	}
	if status < http.StatusBadRequest {
		a.reply, err = readReply(a.body, c.dialect, c.op)
	} else if a.reply, err = readFailure(a.body, c.dialect, c.op); err != nil {
		err = notA2A(a.response, a.body)
	}
	return err
}

// errorCode finds the code in an OAuth-style error, which is the form of a guard's.
var errorCode = regexp.MustCompile(`^\s*\{\s*"error"\s*:\s*"([a-z_]{1,40})"`)

// notA2A explains an error page, whose text is not passed on.
func notA2A(response *http.Response, page []byte) error {
	if found := errorCode.FindSubmatch(page); found != nil {
		return receipt.Refuse(receipt.UpstreamRefused, "the agent answered HTTP %d with the error %q", response.StatusCode, found[1])
	}
	return receipt.Refuse(receipt.UpstreamRefused, "the agent answered HTTP %d with no A2A error", response.StatusCode)
}

func (c *call) readGRPCAnswer(pass *gate.Pass, a *answer) (err error) {
	defer a.response.Body.Close()
	if a.response.StatusCode != http.StatusOK || !isGRPC(a.response.Header) {
		page, _ := pass.ReadReply(a.response)
		return notA2A(a.response, page)
	}
	a.body, a.reply, err = c.readMessage(pass, a.response)
	if err == nil {
		if _, _, err = c.readMessage(pass, a.response); err == nil {
			return receipt.Refuse(receipt.UpstreamInvalid, "the agent answered with more than one message")
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if a.status, err = endOf(pass, a.response); err == nil && a.status.code == code.Code_OK && a.reply == nil {
		return receipt.Refuse(receipt.UpstreamInvalid, "the agent answered with no message")
	}
	return err
}

// readMessage returns an agent's next gRPC message, or io.EOF after the last.
func (c *call) readMessage(pass *gate.Pass, response *http.Response) ([]byte, *reply, error) {
	wire, err := readFrame(response.Body, c.Gate.MaxBodyBytes(), receipt.UpstreamInvalid, receipt.UpstreamInvalid)
	if err != nil {
		return nil, nil, err
	}
	pass.Scrub(wire)
	read, err := readGRPCReply(wire, c.dialect, c.op)
	return wire, read, err
}

// endOf returns the scrubbed status of a gRPC response that has been read to its end.
// Like Send, it holds back what the caller would take for the gateway's own word.
func endOf(pass *gate.Pass, response *http.Response) (grpcStatus, error) {
	s, ok := readGRPCStatus(response.Trailer)
	if !ok {
		s, ok = readGRPCStatus(response.Header)
	}
	switch {
	case !ok:
		return s, receipt.Refuse(receipt.UpstreamInvalid, "the agent's reply has no gRPC status")
	case s.code == code.Code_UNAUTHENTICATED:
		return s, pass.Rejected()
	case s.code == code.Code_UNAVAILABLE:
		return s, receipt.Refuse(receipt.UpstreamRefused, "the agent answered UNAVAILABLE; the call may have run")
	}
	s.message = pass.ScrubText(s.message)
	pass.Scrub(s.details)
	return s, nil
}

// edited returns what the caller gets for the bytes that were read as a reply.
func (c *call) edited(received []byte, read *reply) ([]byte, error) {
	if read == nil || !read.doc.Edited() {
		return received, nil
	}
	text, err := read.doc.Bytes()
	if err != nil || c.binding != bindingGRPC {
		return text, err
	}
	return jsonToProto(text, c.op.grpcMethod().Output(), read.aside, receipt.UpstreamInvalid)
}

// finish records an answer's result, and only then gives it to the caller.
func (c *call) finish(pass *gate.Pass, a *answer) error {
	body, err := c.edited(a.body, a.reply)
	if err != nil {
		return err
	}
	if err := pass.Finish(a.outcome); err != nil {
		return err
	}
	c.copyHeaders(pass, a.response)
	if c.binding != bindingGRPC && len(body) > 0 && jsonrpc.IsJSON(a.response.Header) {
		c.w.Header()["Content-Type"] = []string{pass.ScrubText(a.response.Header.Get("Content-Type"))}
	}
	c.write(a.response.StatusCode, body, a.status)
	return nil
}

func (c *call) write(httpStatus int, body []byte, status grpcStatus) {
	header := c.w.Header()
	if c.binding == bindingGRPC {
		header.Set("Content-Type", "application/grpc")
		defer status.write(header, http.TrailerPrefix)
		if body = frame(body); status.code != code.Code_OK {
			body = nil
		}
	} else if len(body) > 0 {
		header["Content-Length"] = []string{strconv.Itoa(len(body))}
		if header["Content-Type"] == nil {
			header["Content-Type"] = []string{"application/json"}
		}
	}
	c.w.WriteHeader(httpStatus)
	if c.binding == bindingGRPC {
		_ = sse.Flush(c.w, body)
	} else {
		sse.WriteWhole(c.w, body)
	}
}

// copyHeaders is the allow-list of what an agent may tell a caller outside the body.
func (c *call) copyHeaders(pass *gate.Pass, response *http.Response) {
	for _, name := range [...]string{extensionsHeader, legacyExtensionsHeader, "Retry-After"} {
		for _, value := range response.Header[name] {
			c.w.Header().Add(name, pass.ScrubText(value))
		}
	}
}
