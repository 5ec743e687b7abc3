package trust

import (
	"crypto/tls"
	"crypto/x509"
)

// SystemAnd returns a client configuration that trusts the PEM certificates in ca as
// well as the system's.
func SystemAnd(ca string) *tls.Config {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(ca))
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}
}
