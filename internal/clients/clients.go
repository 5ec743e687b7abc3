// Package clients says which Client a client_id stands for, and where its codes may go.
//
// An id has one of three forms: a Client's name; its metadataUrl; or, after dynamic
// registration, its name, a dot, and what the program calls itself. So registering
// stores nothing, and gives no more than the Client's name would.
package clients

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/trust"
)

const maxNameBytes = 64

// Check finds what is wrong with a Client. The field is named as in YAML.
func Check(spec *waybillv1.Client) (field string, err error) {
	for i, uri := range spec.GetRedirectUris() {
		if err := checkRedirect(uri); err != nil {
			return fmt.Sprintf("redirectUris[%d]", i), err
		}
	}
	if spec.MetadataUrl != nil {
		if address, err := url.Parse(spec.GetMetadataUrl()); err != nil || address.Scheme != "https" || address.Path == "" {
			return "metadataUrl", errors.New("must be an https URL with a path")
		}
	}
	return "ca", trust.CheckCA(spec.GetCa())
}

// Declared is a Client made ready for use. It is safe for concurrent use.
type Declared struct {
	spec    *waybillv1.Client
	created int64
	// document is nil for a Client with redirectUris.
	document *document
}

// Declare prepares a Client that a policy version created. It fetches nothing.
func Declare(spec *waybillv1.Client, created int64) *Declared {
	declared := &Declared{spec: spec, created: created}
	if spec.MetadataUrl != nil {
		declared.document = &document{url: spec.GetMetadataUrl(), ca: spec.GetCa()}
	}
	return declared
}

// A Set is the Clients of one gateway. Every error from its methods is a *receipt.Refusal.
type Set []*Declared

// HasDocuments reports whether any has a metadataUrl.
func (s Set) HasDocuments() bool {
	return slices.ContainsFunc(s, func(d *Declared) bool { return d.document != nil })
}

// Find returns the actor that a client_id stands for, if a code for it may be sent to
// redirectURI. It may wait a few seconds for a metadata document.
func (s Set) Find(ctx context.Context, id, redirectURI string, now time.Time) (chain.Principal, error) {
	declared, callsItself := s.named(id)
	if declared == nil {
		return chain.Principal{}, receipt.Refuse(receipt.UnknownClient, "no Client of this gateway has the client_id %.200q; an admin must declare one", id)
	}
	name, redirects := declared.spec.GetName(), declared.spec.GetRedirectUris()
	if declared.document != nil {
		metadata, err := declared.document.get(ctx, now)
		if err != nil {
			return chain.Principal{}, err
		}
		callsItself, redirects = metadata.Name, metadata.RedirectURIs
	}
	if !declares(redirects, redirectURI) {
		return chain.Principal{}, receipt.Refuse(receipt.RedirectNotAllowed, "Client %q does not declare the redirect_uri %.200q", name, redirectURI)
	}
	return identity.ClientPrincipal(name, declared.created, plain(callsItself)), nil
}

// CallsItself returns a client's own name for itself, which is only a claim.
func CallsItself(client chain.Principal) string {
	name, _ := client.Claims[identity.ClaimedName].(string)
	return name
}

// Has reports whether a client_id stands for any Client.
func (s Set) Has(id string) bool {
	declared, _ := s.named(id)
	return declared != nil
}

func (s Set) named(id string) (_ *Declared, callsItself string) {
	name, encoded, _ := strings.Cut(id, ".")
	claimed, err := base64.RawURLEncoding.DecodeString(encoded)
	for _, declared := range s {
		if declared.document != nil && declared.document.url == id {
			return declared, ""
		}
		if declared.document == nil && declared.spec.GetName() == name && err == nil {
			return declared, string(claimed)
		}
	}
	return nil, ""
}

// Register answers a dynamic registration (RFC 7591). The program becomes the Client
// that declares the most of its redirect URIs, and keeps only those.
func (s Set) Register(asked Metadata) (Metadata, error) {
	var best []string
	var names []string // of the Clients that declare as many
	for _, declared := range s {
		kept := slices.DeleteFunc(slices.Clone(asked.RedirectURIs), func(uri string) bool { return !declares(declared.spec.GetRedirectUris(), uri) })
		if len(kept) > len(best) {
			best, names = kept, nil
		}
		if len(kept) > 0 && len(kept) == len(best) {
			names = append(names, declared.spec.GetName())
		}
	}
	switch slices.Sort(names); len(names) {
	case 0:
		return Metadata{}, receipt.Refuse(receipt.RedirectNotAllowed, "an admin must declare a Client whose redirectUris has one of %.200q", asked.RedirectURIs)
	case 1:
	default:
		return Metadata{}, receipt.Refuse(receipt.RedirectNotAllowed, "the Clients %q all declare this redirect URI; configure one of those names as the client_id", names)
	}
	granted := Metadata{ID: names[0], Name: plain(asked.Name), RedirectURIs: best, AuthMethod: noAuthentication}
	if granted.Name != "" {
		granted.ID += "." + base64.RawURLEncoding.EncodeToString([]byte(granted.Name))
	}
	return granted, nil
}

// plain cuts a name to one short line with nothing invisible in it, such as a mark
// that would reverse the text around it.
func plain(name string) string {
	name = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return -1
		}
		return r
	}, name)
	return strings.TrimSpace(strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], ""))
}
