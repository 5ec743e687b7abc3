// Package trust says whom Waybill's outgoing connections believe.
package trust

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
)

// TLSConfig returns a client configuration that trusts the PEM certificates in
// ca, or the system's if ca is empty.
func TLSConfig(ca string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca == "" {
		return config, nil
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
		return nil, errors.New("the CA holds no PEM certificate")
	}
	return config, nil
}

// NoRedirects is an http.Client's CheckRedirect. Waybill fetches only the URLs
// that an admin declared.
func NoRedirects(*http.Request, []*http.Request) error {
	return http.ErrUseLastResponse
}
