// Package tokenkey makes and reads the ES256 keys that sign a gateway's tokens.
package tokenkey

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"fmt"

	"github.com/go-jose/go-jose/v4"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// idPrefix begins every key's id, so that a token of any gateway can be told on sight.
const idPrefix = "waybill-"

// New returns both halves of a new key.
func New() (*waybillv1.TokenKey, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	key := new(waybillv1.TokenKey)
	if key.PrivateKey, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		return nil, err
	}
	key.PublicKey, err = x509.MarshalPKIXPublicKey(private.Public())
	return key, err
}

// Private returns the half of a key that signs.
func Private(key *waybillv1.TokenKey) (jose.JSONWebKey, error) {
	return read(x509.ParsePKCS8PrivateKey, key.GetPrivateKey())
}

// Public returns the half of a key that verifies.
func Public(key *waybillv1.TokenKey) (jose.JSONWebKey, error) {
	return read(x509.ParsePKIXPublicKey, key.GetPublicKey())
}

func read(parse func([]byte) (any, error), der []byte) (jose.JSONWebKey, error) {
	half, err := parse(der)
	if err != nil {
		return jose.JSONWebKey{}, fmt.Errorf("read token key: %w", err)
	}
	return Named(half)
}

// Named returns either half of an ECDSA key with its id, which follows from its thumbprint.
func Named(half any) (jose.JSONWebKey, error) {
	key := jose.JSONWebKey{Key: half, Algorithm: string(jose.ES256), Use: "sig"}
	thumbprint, err := key.Thumbprint(crypto.SHA256)
	if err != nil {
		return key, fmt.Errorf("name key: %w", err)
	}
	key.KeyID = idPrefix + base64.RawURLEncoding.EncodeToString(thumbprint[:9])
	return key, nil
}
