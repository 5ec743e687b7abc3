package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/waybill-gateway/waybill/test/process"
)

// A connection sends a scenario's call again and again, one at a time.
type connection struct {
	*stage
	address string
	// body is the call being sent, and reply the last answer.
	body  []byte
	reply bytes.Buffer

	// HTTP/1.1 is written straight to a socket, which costs the shared core far less
	// than an http.Client does. Only gRPC needs a transport.
	socket        net.Conn
	reader        *bufio.Reader
	head, request []byte
	transport     *http.Transport
}

func (s *stage) dial(address string) (_ *connection, err error) {
	t := &s.traffic
	c := &connection{stage: s, address: address, body: bytes.Clone(t.body)}
	if t.grpc {
		c.transport = &http.Transport{Protocols: new(http.Protocols), DisableCompression: true}
		c.transport.Protocols.SetUnencryptedHTTP2(true)
		return c, nil
	}
	head := bytes.NewBufferString("POST " + t.path + " HTTP/1.1\r\nHost: " + address + "\r\nContent-Length: " + strconv.Itoa(len(t.body)) + "\r\n")
	_ = t.header.Write(head)
	c.head = head.Bytes()
	if c.socket, err = net.Dial("tcp", address); err != nil {
		return nil, err
	}
	if s.trust != nil {
		secured := tls.Client(c.socket, s.trust)
		if c.socket, err = secured, secured.Handshake(); err != nil {
			return nil, err
		}
	}
	c.reader = bufio.NewReader(c.socket)
	return c, nil
}

func (c *connection) close() {
	if c.grpc {
		c.transport.CloseIdleConnections()
	} else {
		_ = c.socket.Close()
	}
}

// send sends the call with a new message id, and returns once the answer begins.
func (c *connection) send(ctx context.Context, caller int, token string) (*http.Response, error) {
	copy(c.body, c.traffic.body[:min(len(c.body), idsWithin)])
	stamp(c.body, freshID, newID())
	stamp(c.body, ownID, fmt.Appendf(nil, "%s%0*d", ownPrefix, len(ownID)-len(ownPrefix), caller))
	if c.grpc {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.address+c.path, bytes.NewReader(c.body))
		if err != nil {
			return nil, err
		}
		// gRPC clients state no length.
		request.Header, request.ContentLength = c.header.Clone(), -1
		request.Header.Set("Authorization", "Bearer "+token)
		return c.transport.RoundTrip(request)
	}
	_ = c.socket.SetDeadline(time.Now().Add(process.Patience))
	c.request = append(append(append(append(append(c.request[:0], c.head...), "Authorization: Bearer "...), token...), "\r\n\r\n"...), c.body...)
	if _, err := c.socket.Write(c.request); err != nil {
		return nil, err
	}
	return http.ReadResponse(c.reader, nil)
}

// call makes one call, and fails unless the whole answer is the right one.
func (c *connection) call(ctx context.Context, caller int) error {
	response, err := c.send(ctx, caller, c.tokens[caller])
	if err != nil {
		return err
	}
	c.reply.Reset()
	_, err = c.reply.ReadFrom(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	reply := c.reply.Bytes()
	switch {
	case response.StatusCode != http.StatusOK, c.grpc && response.Trailer.Get("Grpc-Status") != "0":
	case !bytes.Contains(reply, []byte(c.wanted)), c.unwanted != "" && bytes.Contains(reply, []byte(c.unwanted)):
	// Unless it is refused or filtered, no answer is shorter than the upstream's.
	case !c.denied && c.unwanted == "" && len(reply) < c.replyBytes():
	default:
		return nil
	}
	return fmt.Errorf("wrong answer: %s %v %v %.300q", response.Status, response.Header, response.Trailer, reply)
}

// open starts a stream and reads its first event.
func (c *connection) open(ctx context.Context, caller int) error {
	response, err := c.send(ctx, caller, c.tokens[caller])
	if err != nil {
		return err
	}
	first := make([]byte, c.replyBytes())
	if _, err := io.ReadFull(response.Body, first); err != nil || !bytes.Contains(first, []byte(c.wanted)) {
		return errors.Join(err, fmt.Errorf("wrong first event: %s %.300q", response.Status, first))
	}
	return nil
}

func (t *traffic) replyBytes() (total int) {
	for _, event := range t.events {
		total += len(event)
	}
	return total
}

// idsWithin is how far into a message a placeholder for an id may stand.
const idsWithin = 512

// newID returns random text as long as freshID.
func newID() []byte {
	var random [24]byte
	for i := 0; i < len(random); i += 8 {
		binary.LittleEndian.PutUint64(random[i:], rand.Uint64())
	}
	return hex.AppendEncode(nil, random[:])[:len(freshID)]
}

// stamp writes id over each placeholder in message.
func stamp(message []byte, placeholder string, id []byte) {
	start := message[:min(len(message), idsWithin)]
	for i := bytes.Index(start, []byte(placeholder)); i >= 0; i = bytes.Index(start, []byte(placeholder)) {
		copy(start[i:], id)
	}
}
