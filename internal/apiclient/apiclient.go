// Package apiclient connects the command line and the replicas to a controller.
package apiclient

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/internal/socket"
	"github.com/waybill-gateway/waybill/internal/textfile"
	"github.com/waybill-gateway/waybill/internal/trust"
)

// ErrTokenFile is in the error of a request that was not sent, because of its token's file.
var ErrTokenFile = errors.New("read token")

// New returns an HTTP/2 client for a controller's Connect services. It reads the
// token from tokenFile for each request, so the file may be replaced at any time; a pipe
// is read once. ca holds PEM certificates to trust in place of the system's, or is empty.
func New(tokenFile, ca string) (*http.Client, error) {
	tlsConfig, err := trust.TLSConfig(ca)
	if err != nil {
		return nil, err
	}
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	transport := &http.Transport{
		Protocols:           &protocols,
		DialContext:         socket.DialGathering,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: socket.ConnectTimeout,
		// Pings find a controller that vanished without closing its connections.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 3 * time.Second, PingTimeout: 5 * time.Second},
	}
	token := func() (string, error) { return readToken(tokenFile) }
	if info, err := os.Stat(tokenFile); err == nil && !info.Mode().IsRegular() {
		token = sync.OnceValues(token)
	}
	return &http.Client{Transport: bearer{transport, token}, CheckRedirect: trust.NoRedirects}, nil
}

type bearer struct {
	*http.Transport
	token func() (string, error)
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := b.token()
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, fmt.Errorf("%w: %w", ErrTokenFile, err)
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	return b.Transport.RoundTrip(request)
}

// readToken names a slip in the file, which the controller could only call a wrong token.
func readToken(path string) (string, error) {
	text, err := textfile.Read(path)
	token := strings.TrimSpace(string(text))
	if err == nil && token == "" {
		return "", fmt.Errorf("%s is empty, and must hold a token", path)
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }) {
		return "", fmt.Errorf("%s must hold the token alone, with no quotes, spaces or other lines", path)
	}
	return token, err
}
