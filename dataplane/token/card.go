package token

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"fmt"
	"strings"

	"github.com/go-jose/go-jose/v4"

	"github.com/waybill-gateway/waybill/internal/tokenkey"
)

// A CardSignature is a detached JWS, as an agent card holds it.
type CardSignature struct {
	Protected string `json:"protected"`
	Signature string `json:"signature"`
}

// deriveCardKey returns the key that signs agent cards. An agent chooses what its
// card says, so a token key that signed cards would sign any claims that it liked.
func (i *Issuer) deriveCardKey() (jose.JSONWebKey, error) {
	seed := i.Secret("card key")
	seed[0] &= 0x7f // Keeps it below the curve's order.
	private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
	if err != nil {
		return jose.JSONWebKey{}, fmt.Errorf("derive card key: %w", err)
	}
	return tokenkey.Named(private)
}

// CardKeys returns the public keys that verify its agent cards.
func (i *Issuer) CardKeys() jose.JSONWebKeySet {
	return jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.cardKey.Public()}}
}

// SignCard signs the canonical form of an agent card.
func (i *Issuer) SignCard(canonical []byte) (CardSignature, error) {
	options := new(jose.SignerOptions).WithType("JOSE").WithHeader("jku", i.url+CardKeysPath)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.cardKey}, options)
	if err != nil {
		return CardSignature{}, err
	}
	signed, err := signer.Sign(canonical)
	if err != nil {
		return CardSignature{}, err
	}
	detached, err := signed.DetachedCompactSerialize()
	protected, signature, _ := strings.Cut(detached, "..")
	return CardSignature{Protected: protected, Signature: signature}, err
}
