package waybill

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/waybill-gateway/waybill/internal/trust"
)

// gatewayTimeout bounds the wait for a token or a decision. It is well over the time
// that a replica waits for its controller, so that the gateway's own answer comes first.
const gatewayTimeout = 30 * time.Second

// ErrNeedsTLS is the error for a gateway's URL that would put tokens on the network unencrypted.
var ErrNeedsTLS = errors.New("waybill: GatewayURL must be https or a loopback address; or set BehindTLS if a mesh encrypts the connection")

func checkGateway(gatewayURL string, behindTLS bool) error {
	_, err := parseURL("GatewayURL", gatewayURL)
	if err == nil && !behindTLS && !trust.IsPrivate(gatewayURL) {
		return ErrNeedsTLS
	}
	return err
}

func parseURL(field, text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.User != nil || address.Scheme != "http" && address.Scheme != "https" {
		return nil, fmt.Errorf("waybill: %s must be an http or https URL with no user name or password", field)
	}
	return address, nil
}

// withoutRedirects returns a copy of client, or of the default one, for requests
// that hold secrets or fetch keys.
func withoutRedirects(client *http.Client) *http.Client {
	copied := *cmp.Or(client, http.DefaultClient)
	copied.CheckRedirect = trust.NoRedirects
	return &copied
}

// servicesAt returns a client for the gateway's Connect services.
func servicesAt(client *http.Client, gatewayURL string) *connect.Client {
	return connect.NewClient(connecthttp.NewTransport(client, gatewayURL, connecthttp.WithReadMaxBytes(maxReplyBytes)))
}
