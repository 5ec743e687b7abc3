package trust

import (
	"net/netip"
	"net/url"
	"strings"
)

// IsPrivate reports whether a request to a URL is safe from onlookers.
func IsPrivate(location string) bool {
	parsed, err := url.Parse(location)
	return err == nil && (parsed.Scheme == "https" || IsLoopback(parsed.Hostname()))
}

// IsLoopback reports whether a host, without its port, is this machine's own.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.ToLower(host) == "localhost"
}
