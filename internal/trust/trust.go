// Package trust says whom Waybill's outgoing connections believe.
package trust

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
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

// CheckCA refuses a ca that a resource should not hold. Every version of one is
// kept, so it may hold no secret, and TLSConfig would skip a damaged certificate.
func CheckCA(ca string) error {
	if strings.Contains(ca, "PRIVATE KEY") {
		return errors.New("holds a private key; give only certificates")
	}
	certificates := 0
	for block, rest := pem.Decode([]byte(ca)); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			certificates++
		}
	}
	if blocks := strings.Count(ca, "-----BEGIN"); blocks != certificates {
		return fmt.Errorf("has %d PEM blocks, and only %d of them are whole certificates", blocks, certificates)
	}
	_, err := TLSConfig(ca)
	return err
}

// NoRedirects is an http.Client's CheckRedirect. Waybill fetches only the URLs
// that an admin declared.
func NoRedirects(*http.Request, []*http.Request) error {
	return http.ErrUseLastResponse
}
