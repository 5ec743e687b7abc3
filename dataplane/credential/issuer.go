package credential

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/trust"
)

// An issuer is a service that hands out leases.
type issuer struct {
	// name is how an error speaks of it.
	name string
	// public is set when every endpoint is the vendor's own, for which a server's
	// private CA has no business vouching.
	public bool
	// fetch asks a vendor's library for a lease, to be fetched with client.
	fetch func(ctx context.Context, client *http.Client) (lease, error)
}

// issue fetches a lease. The libraries' errors quote replies, which may echo a
// secret, so a failure is worded from what the transport saw instead.
//
// It believes ca as well as the system's roots, since a private server often takes
// tokens from a public endpoint.
func (i issuer) issue(ctx context.Context, ca string) (lease, *receipt.Refusal) {
	if i.public {
		ca = ""
	}
	// Refreshes are rare, and a source that is dropped must leave nothing open.
	transport := &http.Transport{TLSClientConfig: trust.SystemAnd(ca), DisableKeepAlives: true}
	seen := &witness{next: transport, trouble: "was not asked, since the gateway could not sign a token for it"}
	issued, err := i.fetch(ctx, &http.Client{Transport: seen})
	switch {
	case err != nil && ctx.Err() != nil:
		return lease{}, unavailable("%s did not answer in time", i.name)
	case err != nil:
		return lease{}, unavailable("%s %s", i.name, seen.trouble)
	case issued.life <= 0:
		return lease{}, unavailable("%s issued a credential that has already expired; check the clocks", i.name)
	}
	return issued, nil
}

// errorCodes are those of RFC 6749 and 8707, AWS STS and Google's APIs. They are
// all of a reply's body that is ever repeated.
var errorCodes = regexp.MustCompile(`\b(?:invalid_(?:request|client|grant|scope|target)|unauthorized_client|unsupported_grant_type|access_denied` +
	`|AccessDenied|ExpiredToken(?:Exception)?|IDPCommunicationError|IDPRejectedClaim|InvalidIdentityToken|RegionDisabledException|Throttling|ValidationError` +
	`|INVALID_ARGUMENT|NOT_FOUND|PERMISSION_DENIED|RESOURCE_EXHAUSTED|UNAUTHENTICATED)\b`)

const maxErrorBytes = 16 << 10

// A witness is a transport that notes how its last request went. It turns every
// status but a success into an error, so no library can follow a redirect.
type witness struct {
	next http.RoundTripper
	// trouble is what went wrong, should the fetch fail now.
	trouble string
	// final is set once trouble is known not to lie in how the secret was sent. The OAuth
	// library tries the other way after any failure, and a refusal of that would hide it.
	final bool
}

func (w *witness) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		w.trouble = "has a certificate that is not trusted"
		return nil, err
	}
	if err != nil {
		w.trouble = "could not be reached"
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		w.trouble = "sent a reply that holds no usable credential"
		return response, nil
	}
	defer response.Body.Close()
	if !w.final {
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
		code := string(errorCodes.Find(body))
		w.trouble, w.final = fmt.Sprintf("answered HTTP %d", response.StatusCode), !codeflow.RefusesClient(response.StatusCode, code)
		if code != "" {
			w.trouble += " (" + code + ")"
		}
	}
	return nil, errors.New(w.trouble)
}
