package clients

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/trust"
)

const (
	fetchTimeout     = 5 * time.Second
	maxDocumentBytes = 64 << 10
	// Any stranger can ask for a document, so a failure is kept for a while too.
	documentLifetime, failureLifetime = 5 * time.Minute, 10 * time.Second
)

// Metadata is what a client says of itself (RFC 7591 section 2), in a registration
// or a document. No URL in it is ever fetched or shown.
type Metadata struct {
	ID           string   `json:"client_id"`
	Name         string   `json:"client_name,omitempty"`
	RedirectURIs []string `json:"redirect_uris"`
	AuthMethod   string   `json:"token_endpoint_auth_method"`
}

// noAuthentication is the token_endpoint_auth_method of every client.
const noAuthentication = "none"

// A document is a Client ID Metadata Document at a URL that an admin declared.
type document struct {
	url, ca string

	// fetching is held during a fetch, so that those who wait share it.
	fetching sync.Mutex
	last     atomic.Pointer[fetched]
}

// fetched is how a fetch of a document ended.
type fetched struct {
	metadata Metadata
	failure  error
	expiry   time.Time
}

func (d *document) get(ctx context.Context, now time.Time) (Metadata, error) {
	last := d.last.Load()
	if last == nil || !now.Before(last.expiry) {
		if refusal := quota.Await(ctx, "the metadata document", d.url); refusal != nil {
			return Metadata{}, refusal
		}
		last = d.replace(last, now)
	}
	return last.metadata, last.failure
}

// replace fetches the document, unless another request has since stale was read.
func (d *document) replace(stale *fetched, now time.Time) *fetched {
	d.fetching.Lock()
	defer d.fetching.Unlock()
	if last := d.last.Load(); last != stale {
		return last
	}
	metadata, err := d.fetch()
	fresh := &fetched{metadata: metadata, expiry: now.Add(documentLifetime)}
	if err != nil {
		fresh.expiry = now.Add(failureLifetime)
		fresh.failure = receipt.Refuse(receipt.ProviderUnavailable, "the client's metadata document at %s cannot be used: %v", d.url, err)
	}
	d.last.Store(fresh)
	return fresh
}

func (d *document) fetch() (metadata Metadata, err error) {
	text, err := d.download()
	switch {
	case err != nil:
		return metadata, err
	case json.Unmarshal(text, &metadata) != nil:
		return metadata, errors.New("it is not a JSON object of client metadata")
	case metadata.ID != d.url:
		return metadata, errors.New("its client_id is not its own URL")
	case metadata.AuthMethod != "" && metadata.AuthMethod != noAuthentication:
		return metadata, fmt.Errorf("its token_endpoint_auth_method is %.40q, and only %q is supported", metadata.AuthMethod, noAuthentication)
	}
	return metadata, nil
}

func (d *document) download() ([]byte, error) {
	config, err := trust.TLSConfig(d.ca)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	client := &http.Client{CheckRedirect: trust.NoRedirects, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true, MaxResponseHeaderBytes: maxDocumentBytes,
	}}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d, and only 200 will do: redirects are not followed", response.StatusCode)
	}
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
	if err != nil {
		return nil, fmt.Errorf("it was cut short, or is over %d bytes", maxDocumentBytes)
	}
	return text, nil
}
