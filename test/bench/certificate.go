package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"

	"github.com/waybill-gateway/waybill/test/selfsigned"
)

// makeCertificate writes the one that every proxy serves, with its key, and has
// the callers trust it.
func (s *stage) makeCertificate() error {
	text := slices.Concat(selfsigned.New("bench"))
	s.certificate, s.trust = filepath.Join(s.dir, "server.pem"), &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	s.trust.RootCAs.AppendCertsFromPEM(text)
	return os.WriteFile(s.certificate, text, 0o600)
}
