// Package credential authenticates a replica to a third party's MCP server, with
// a stored secret, an OAuth token, an AWS role, a Google Cloud identity, or each
// person's own account.
//
// A source uses only what its spec names. It never looks for ambient credentials,
// in the environment, in files or at a metadata service.
package credential

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/net/http/httpguts"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Signer returns a short-lived JWT that the gateway signs for an audience. Its
// subject names the MCP server, never the chain.
type Signer func(audience string) (string, error)

// A stamp authenticates one request, and returns the secrets that it put there.
type stamp func(request *http.Request, body []byte) (secrets []string, err error)

// A Source is the credential of one MCP server. It is safe for concurrent use.
type Source struct {
	// Personal is set if each person has their own token, which Authorize cannot give.
	Personal Loans
	// A source has a fixed stamp, or a cache of one that expires.
	fixed stamp
	cache *cache
}

// New returns the source that spec describes, with secrets by name. An endpoint
// that spec names is trusted through the PEM certificates in ca or the system's.
//
// New does no I/O. A secret that is missing or unusable fails each Authorize
// instead, so that it stops the calls to one server and nothing else.
func New(spec *waybillv1.Credential, secrets map[string]string, sign Signer, ca string) (*Source, error) {
	var from issuer
	switch source := spec.GetSource().(type) {
	case *waybillv1.Credential_Header:
		return &Source{fixed: storedHeader(source.Header, secrets)}, nil
	case *waybillv1.Credential_Oauth:
		secret := secrets[source.Oauth.GetClientSecret()]
		if secret == "" {
			return &Source{fixed: notSet(source.Oauth.GetClientSecret())}, nil
		}
		from = oauthIssuer(source.Oauth, secret)
	case *waybillv1.Credential_Personal:
		return &Source{Personal: newLoans(), fixed: failing("the server takes only a person's own account")}, nil
	case *waybillv1.Credential_Aws:
		from = awsIssuer(source.Aws, sign)
	case *waybillv1.Credential_Gcp:
		from = gcpIssuer(source.Gcp, sign)
	default:
		return nil, errors.New("the credential names no source")
	}
	issue := func(ctx context.Context) (lease, *receipt.Refusal) { return from.issue(ctx, ca) }
	return &Source{cache: &cache{issue: issue, now: time.Now, timeout: refreshTimeout}}, nil
}

// Authorize sets the headers that authenticate a request, which must have its
// method, URL, host and other headers. It returns the secret strings in them, to
// scrub from the reply; the caller must not change that slice.
//
// A failure is a *receipt.Refusal that names the cause and holds no secret.
func (s *Source) Authorize(ctx context.Context, request *http.Request, body []byte) (secrets []string, err error) {
	if s.cache == nil {
		return s.fixed(request, body)
	}
	current, err := s.cache.get(ctx)
	if err != nil {
		return nil, err
	}
	return current(request, body)
}

// Rejected reports that the upstream answered 401, so a cached token is not
// used again. A server that refuses every token causes few refreshes.
func (s *Source) Rejected() {
	if s.cache != nil {
		s.cache.discard()
	}
}

func storedHeader(spec *waybillv1.HeaderCredential, secrets map[string]string) stamp {
	secret := secrets[spec.GetSecret()]
	if secret == "" {
		return notSet(spec.GetSecret())
	}
	if !httpguts.ValidHeaderFieldValue(secret) {
		return failing("the secret %q holds a line break or another character that a header cannot", spec.GetSecret())
	}
	return header(cmp.Or(spec.GetName(), "Authorization"), spec.GetPrefix(), secret)
}

func header(name, prefix, secret string) stamp {
	name, value, secrets := http.CanonicalHeaderKey(name), prefix+secret, []string{secret}
	return func(request *http.Request, _ []byte) ([]string, error) {
		request.Header[name] = []string{value}
		return secrets, nil
	}
}

func notSet(secret string) stamp {
	return failing("the secret %q is not set", secret)
}

func failing(format string, args ...any) stamp {
	return func(*http.Request, []byte) ([]string, error) { return nil, unavailable(format, args...) }
}

func unavailable(format string, args ...any) *receipt.Refusal {
	return receipt.Refuse(receipt.CredentialUnavailable, format, args...)
}
