package trust_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"testing"

	"github.com/waybill-gateway/waybill/internal/trust"
)

func TestACAHoldsOnlyCertificates(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	certificate := encode("CERTIFICATE", server.Certificate().Raw)
	for name, test := range map[string]struct {
		ca string
		ok bool
	}{
		"none":                   {"", true},
		"a bundle with comments": {"# first\n" + certificate + "\n# second\n" + certificate, true},
		"text":                   {"ca.crt", false},
		"a key too":              {certificate + encode("PRIVATE KEY", key), false},
		"a mislabelled key":      {certificate + encode("CERTIFICATE", key), false},
		"one cut short":          {certificate + certificate[:200], false},
	} {
		if err := trust.CheckCA(test.ca); (err == nil) != test.ok {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
