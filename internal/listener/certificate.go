package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/waybill-gateway/waybill/internal/textfile"
)

// reloadInterval is how soon a new certificate is noticed. Reading the files, unlike
// watching them, also sees a swap of symbolic links, as Kubernetes makes.
const reloadInterval = time.Second

// A certificate is the last good pair that two files held.
type certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
	// certPEM and keyPEM are what current was made of.
	certPEM, keyPEM []byte
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return c.current.Load(), nil
}

// load reads the files, and reports whether they held a new pair.
func (c *certificate) load() (changed bool, err error) {
	certPEM, certErr := textfile.Read(c.certFile)
	keyPEM, keyErr := textfile.Read(c.keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return false, err
	}
	if c.current.Load() != nil && bytes.Equal(certPEM, c.certPEM) && bytes.Equal(keyPEM, c.keyPEM) {
		return false, nil
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return false, err
	}
	// X509KeyPair skips a certificate that is cut short, which would leave half a chain.
	if begun := bytes.Count(certPEM, []byte("-----BEGIN CERTIFICATE")); begun != len(pair.Certificate) {
		return false, fmt.Errorf("only %d of the %d certificates in %s are whole", len(pair.Certificate), begun, c.certFile)
	}
	c.certPEM, c.keyPEM = certPEM, keyPEM
	c.current.Store(&pair)
	return true, nil
}

// reloadCertificate keeps the certificate, if there is one, up to date until ctx ends.
func (l *Listener) reloadCertificate(ctx context.Context, logger *slog.Logger) {
	c := l.certificate
	if c == nil {
		return
	}
	ticker := time.NewTicker(reloadInterval)
	defer ticker.Stop()
	for reported := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		changed, err := c.load()
		switch expiry := c.current.Load().Leaf.NotAfter; {
		case err == nil && (changed || reported != ""):
			logger.Info("reloaded the TLS certificate", "file", c.certFile, "expires", expiry)
			reported = ""
		case err != nil && err.Error() != reported:
			logger.Warn("cannot reload the TLS certificate; keeping the last good one", "file", c.certFile, "expires", expiry, "error", err)
			reported = err.Error()
		}
	}
}
