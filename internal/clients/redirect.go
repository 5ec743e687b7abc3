package clients

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-gateway/waybill/internal/trust"
)

const maxRedirectBytes = 512

// browserSchemes are those that no app owns.
var browserSchemes = []string{"about", "blob", "data", "file", "filesystem", "ftp", "javascript", "vbscript", "view-source", "ws", "wss"}

// checkRedirect refuses a URI that a code cannot safely be sent to.
func checkRedirect(uri string) error {
	parsed, err := url.Parse(uri)
	switch {
	case len(uri) > maxRedirectBytes:
		return fmt.Errorf("must be at most %d bytes", maxRedirectBytes)
	case err != nil || !parsed.IsAbs() || parsed.Opaque != "" || strings.ContainsFunc(uri, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' }):
		return errors.New("must be an absolute URI, such as http://127.0.0.1/callback")
	case parsed.User != nil || strings.Contains(uri, "#"):
		return errors.New("must not hold a user name, a password or a fragment")
	case strings.Contains(uri, "*"):
		return errors.New("is matched exactly, and cannot be a pattern; on loopback, any port matches")
	case slices.Contains(browserSchemes, parsed.Scheme), parsed.Scheme == "http" && !isLoopback(parsed), parsed.Scheme == "https" && parsed.Hostname() == "":
		return errors.New("must be https, http on a loopback address, or an app's own scheme")
	}
	return nil
}

func isLoopback(uri *url.URL) bool {
	return uri.Scheme == "http" && trust.IsLoopback(uri.Hostname())
}

// IsLocal reports whether a redirect URI leads to a program on the person's own
// device, where nothing proves which program that is.
func IsLocal(uri string) bool { return !strings.HasPrefix(strings.ToLower(uri), "https:") }

// declares reports whether uri is one of declared. They are compared as text, but
// for a loopback port, which a desktop app picks as it starts (RFC 8252 section 7.3).
func declares(declared []string, uri string) bool {
	return checkRedirect(uri) == nil && slices.ContainsFunc(declared, func(one string) bool { return portless(one) == portless(uri) })
}

func portless(uri string) string {
	parsed, err := url.Parse(uri)
	if err != nil || !isLoopback(parsed) {
		return uri
	}
	return strings.Replace(uri, parsed.Host, strings.TrimSuffix(parsed.Host, ":"+parsed.Port()), 1)
}
