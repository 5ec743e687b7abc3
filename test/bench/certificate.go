package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// makeCertificate writes the one that every proxy serves, with its key, and has
// the callers trust it.
func (s *stage) makeCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)

	s.certificate, s.trust = filepath.Join(s.dir, "server.pem"), &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	s.trust.RootCAs.AppendCertsFromPEM(text)
	return errors.Join(signErr, keyErr, os.WriteFile(s.certificate, text, 0o600))
}
