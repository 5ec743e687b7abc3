package identity

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/internal/textfile"
	"github.com/waybill-gateway/waybill/internal/trust"
)

const (
	// fetchTimeout covers discovery and the keys together.
	fetchTimeout     = 5 * time.Second
	maxDocumentBytes = 1 << 20
)

// A fetcher gets one issuer's metadata and keys over HTTP.
type fetcher struct {
	keyOrigin
	client *http.Client
}

func newFetcher(origin keyOrigin) (*fetcher, error) {
	config, err := trust.TLSConfig(origin.ca)
	if err != nil {
		return nil, err
	}
	return &fetcher{origin, &http.Client{
		CheckRedirect: trust.NoRedirects,
		Transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			TLSClientConfig:        config,
			DisableKeepAlives:      true, // fetches are minutes apart
			MaxResponseHeaderBytes: 64 << 10,
		},
	}}, nil
}

func (f *fetcher) fetchKeys(ctx context.Context) (*keySet, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	location, declared := f.url, true
	if location == "" {
		var err error
		if location, declared, err = f.discover(ctx); err != nil {
			return nil, fmt.Errorf("discovery: %w", err)
		}
	}
	text, err := f.get(ctx, location, declared)
	if err != nil && !declared && f.tokenFile != "" {
		return nil, fmt.Errorf("%w (tokenFile is not sent to a host that only discovery names; set jwksUrl)", err)
	}
	if err != nil {
		return nil, err
	}
	return parseKeySet(text)
}

// Metadata is what an issuer says of itself (OpenID Connect Discovery, section 3).
type Metadata struct {
	Issuer           string   `json:"issuer"`
	KeysURL          string   `json:"jwks_uri"`
	AuthorizationURL string   `json:"authorization_endpoint"`
	TokenURL         string   `json:"token_endpoint"`
	UserInfoURL      string   `json:"userinfo_endpoint"`
	Scopes           []string `json:"scopes_supported"`
	// NamesItself promises an `iss` in every authorization response (RFC 9207).
	NamesItself bool `json:"authorization_response_iss_parameter_supported"`
}

func (f *fetcher) metadata(ctx context.Context) (*Metadata, error) {
	text, err := f.get(ctx, strings.TrimSuffix(f.issuer, "/")+"/.well-known/openid-configuration", true)
	if err != nil {
		return nil, err
	}
	document := new(Metadata)
	if json.Unmarshal(text, document) != nil {
		return nil, errors.New("the answer is not an OpenID configuration")
	}
	if document.Issuer != f.issuer {
		return nil, fmt.Errorf("the document is for the issuer %.256q; the provider's must be exactly the same", document.Issuer)
	}
	return document, nil
}

// fetchEndpoints returns metadata that is fit for signing people in.
func (f *fetcher) fetchEndpoints(ctx context.Context) (*Metadata, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	metadata, err := f.metadata(ctx)
	if err != nil {
		return nil, err
	}
	for field, location := range map[string]string{
		"authorization_endpoint": metadata.AuthorizationURL,
		"token_endpoint":         metadata.TokenURL,
		"userinfo_endpoint":      cmp.Or(metadata.UserInfoURL, f.issuer), // it may be left out
	} {
		if _, err := f.checkEndpoint(field, location); err != nil {
			return nil, err
		}
	}
	return metadata, nil
}

// checkEndpoint refuses a URL in an issuer's metadata that is less safe than the
// issuer's own. It reports whether the URL is on the very host that the admin declared.
func (f *fetcher) checkEndpoint(field, location string) (declared bool, err error) {
	issuer, err := url.Parse(f.issuer)
	if err != nil {
		return false, err
	}
	named, err := url.Parse(location)
	if err != nil || named.Host == "" || named.User != nil || named.Scheme != "https" && named.Scheme != issuer.Scheme || !trust.IsPrivate(location) {
		return false, fmt.Errorf("%s must be an https URL with no user name or password", field)
	}
	return named.Scheme == issuer.Scheme && named.Host == issuer.Host, nil
}

// discover returns where the keys are, and whether the admin declared that host.
func (f *fetcher) discover(ctx context.Context) (location string, declared bool, err error) {
	document, err := f.metadata(ctx)
	if err != nil {
		return "", false, err
	}
	declared, err = f.checkEndpoint("jwks_uri", document.KeysURL)
	return document.KeysURL, declared, err
}

// get sends the token file only to a place that the admin declared.
func (f *fetcher) get(ctx context.Context, location string, declared bool) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json, application/jwk-set+json")
	if declared && f.tokenFile != "" {
		bearer, err := readJWT(f.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("tokenFile: %w", err)
		}
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	response, err := f.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%.256q answered %d, and only 200 will do: redirects are not followed", location, response.StatusCode)
	}
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
	if err != nil {
		return nil, fmt.Errorf("read %.256q, which may be at most %d bytes: %w", location, maxDocumentBytes, err)
	}
	return text, nil
}

// readJWT returns the JWT in a file. An admin chooses both the file and where it is
// sent, so nothing else will do: not replica.token, nor admin.token, nor a key.
func readJWT(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxTokenBytes+1))
	if err == nil {
		text, err = textfile.Decode(text)
	}
	if err != nil {
		return "", err
	}
	jwt := strings.TrimSpace(string(text))
	if jwt == "" {
		return "", fmt.Errorf("%q is empty", path)
	}
	if _, err := parseToken(jwt); err != nil {
		return "", fmt.Errorf("%q does not hold a JWT, and nothing else is sent", path)
	}
	return jwt, nil
}
