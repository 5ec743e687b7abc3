// Package token signs and opens the gateway's own JWTs. Each kind has its own
// `typ` and audience, and none opens as another.
package token

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/tokenkey"
)

// MaxBytes is the size of the largest token that is issued or read.
const MaxBytes = 16 << 10

// Where a gateway serves its token endpoint and its public keys.
const (
	EndpointPath = "/token"
	KeysPath     = "/.well-known/jwks.json"
	CardKeysPath = "/.well-known/waybill-card-keys.json"
)

// A kind is a token's `typ`.
type kind string

const (
	gatewayKind kind = "waybill-gateway+jwt"
	sessionKind kind = "waybill-session+jwt"
	subjectKind kind = "waybill-subject+jwt"
	// workloadKind is plain, because clouds read it.
	workloadKind kind = "JWT"
)

// An Issuer holds one gateway's keys. It never changes.
type Issuer struct {
	url               string
	signers           map[kind]jose.Signer
	keys              jose.JSONWebKeySet
	cardKey           jose.JSONWebKey
	macKey, secretKey []byte
}

// NewIssuer returns the issuer of the gateway at url.
func NewIssuer(url string, keyring *waybillv1.Keyring) (*Issuer, error) {
	if len(keyring.GetTokenKeys()) == 0 || len(keyring.GetMacKey()) == 0 || len(keyring.GetSecretKey()) == 0 {
		return nil, errors.New("the keyring has no keys")
	}
	issuer := &Issuer{url: url, macKey: keyring.GetMacKey(), secretKey: keyring.GetSecretKey(), signers: map[kind]jose.Signer{}}
	for _, stored := range keyring.GetTokenKeys() {
		public, err := tokenkey.Public(stored)
		if err != nil {
			return nil, err
		}
		issuer.keys.Keys = append(issuer.keys.Keys, public)
	}
	private, err := tokenkey.Private(keyring.GetTokenKeys()[0])
	if err != nil {
		return nil, err
	}
	for _, kind := range []kind{gatewayKind, sessionKind, subjectKind, workloadKind} {
		options := new(jose.SignerOptions).WithType(jose.ContentType(kind))
		if issuer.signers[kind], err = jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: private}, options); err != nil {
			return nil, fmt.Errorf("use token key: %w", err)
		}
	}
	issuer.cardKey, err = issuer.deriveCardKey()
	return issuer, err
}

// URL returns the gateway's URL, which is the `iss` of its tokens.
func (i *Issuer) URL() string { return i.url }

// Keys returns the public keys that verify its tokens.
func (i *Issuer) Keys() jose.JSONWebKeySet { return i.keys }

// MAC returns a 32-byte name that only this gateway's replicas can compute, and
// that never changes. purpose keeps one use apart from another.
func (i *Issuer) MAC(purpose string, parts ...string) []byte {
	return derive(i.macKey, purpose, parts)
}

// Secret is MAC for what would give access if it were forged. It outlasts the
// token keys too, but an emergency rotation replaces it.
func (i *Issuer) Secret(purpose string, parts ...string) []byte {
	return derive(i.secretKey, purpose, parts)
}

func derive(key []byte, purpose string, parts []string) []byte {
	mac := hmac.New(sha256.New, key)
	sum := receipt.HashParts(purpose, parts...)
	mac.Write(sum[:])
	return mac.Sum(nil)
}

func (i *Issuer) sign(kind kind, body claims) (string, error) {
	body.Issuer, body.ID = i.url, receipt.NewID()
	payload, err := json.Marshal(body)
	if err != nil {
		return "", err
	}
	signed, err := i.signers[kind].Sign(payload)
	if err != nil {
		return "", err
	}
	token, err := signed.CompactSerialize()
	if len(token) > MaxBytes {
		return "", receipt.Refuse(receipt.TooLarge, "the token would be over %d bytes; have the provider send fewer groups or keep fewer claims", MaxBytes)
	}
	return token, err
}

// open checks a token's signature, kind and issuer, but not the time.
func (i *Issuer) open(kind kind, token string) (claims, error) {
	refuse := func(format string, args ...any) (claims, error) {
		return claims{}, receipt.Refuse(receipt.InvalidToken, format, args...)
	}
	if len(token) > MaxBytes {
		return refuse("the token is over %d bytes", MaxBytes)
	}
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return refuse("not an ES256 JWT from this gateway; get one at %s", i.url+EndpointPath)
	}
	header := signed.Signatures[0].Protected
	key := slices.IndexFunc(i.keys.Keys, func(key jose.JSONWebKey) bool { return key.KeyID == header.KeyID })
	if key < 0 {
		return refuse("not signed with a key of this gateway; get a token at %s", i.url+EndpointPath)
	}
	payload, err := signed.Verify(i.keys.Keys[key])
	if err != nil {
		return refuse("the token's signature is wrong")
	}
	if typ := header.ExtraHeaders[jose.HeaderType]; typ != string(kind) {
		return refuse("the token is of type %q, and this takes only %q", typ, kind)
	}
	var body claims
	if err := json.Unmarshal(payload, &body); err != nil {
		return refuse("the token's claims are unreadable")
	}
	if body.Issuer != i.url {
		return refuse("the token was issued by %q, and the gateway's URL is now %q", body.Issuer, i.url)
	}
	return body, nil
}
