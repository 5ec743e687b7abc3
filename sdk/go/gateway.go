package waybill

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/waybill-gateway/waybill/internal/trust"
)

// ErrNeedsTLS refuses a gateway's URL to which tokens, and from which keys, would travel in the clear.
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
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, fmt.Errorf("waybill: %s must be an http or https URL", field)
	}
	return address, nil
}

// withoutRedirects returns a copy of client, or of the default one, for requests
// that hold credentials or fetch keys.
func withoutRedirects(client *http.Client) *http.Client {
	copied := *cmp.Or(client, http.DefaultClient)
	copied.CheckRedirect = trust.NoRedirects
	return &copied
}
