package identity

import (
	"crypto/rsa"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/go-jose/go-jose/v4"
)

const minRSABits = 2048

var (
	errPrivateKey   = errors.New("holds private or secret key material; give only public keys")
	errNotForTokens = errors.New("is not for verifying JWTs")
)

// A keySet is an issuer's keys for verifying JWTs. They never change.
type keySet struct {
	keys []jose.JSONWebKey
	// faults say why other entries were left out, except those for other purposes.
	faults []error
	// verified holds the digests of JWTs that these keys signed, by their first byte.
	// An agent sends its own with every exchange.
	verified [256]atomic.Pointer[[sha256.Size]byte]
}

// parseKeySet reads a JWK Set or a SPIFFE bundle. As RFC 7517 section 5 asks, a
// key that cannot be used does not spoil the rest.
func parseKeySet(text []byte) (*keySet, error) {
	var document struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := json.Unmarshal(text, &document); err != nil || document.Keys == nil {
		return nil, errors.New(`not a JWK Set: it must be a JSON object with a list of "keys"`)
	}
	set := new(keySet)
	for i, entry := range document.Keys {
		switch key, err := parseKey(entry); {
		case err == nil:
			set.keys = append(set.keys, key)
		case !errors.Is(err, errNotForTokens):
			set.faults = append(set.faults, fmt.Errorf("keys[%d] %w", i, err))
		}
	}
	return set, nil
}

func parseKey(entry jsontext.Value) (key jose.JSONWebKey, err error) {
	var members map[string]any
	if err := json.Unmarshal(entry, &members); err != nil {
		return key, errors.New("is not a JSON object")
	}
	// RFC 7518 section 6 names all but the last, which is ML-DSA's.
	for _, private := range []string{"d", "p", "q", "dp", "dq", "qi", "oth", "k", "priv"} {
		if _, present := members[private]; present {
			return key, errPrivateKey
		}
	}
	if use, present := members["use"]; present && use != "sig" && use != "jwt-svid" {
		return key, errNotForTokens
	}
	if operations, present := members["key_ops"]; present && !slices.Contains(stringList(operations), "verify") {
		return key, errNotForTokens
	}

	// Trust comes from where the set was found. A certificate beside a key adds
	// nothing, so a flaw in one must not cost us the key.
	for _, certificate := range []string{"x5c", "x5t", "x5t#S256", "x5u"} {
		delete(members, certificate)
	}
	bare, err := json.Marshal(members)
	if err != nil || key.UnmarshalJSON(bare) != nil || !key.Valid() || !key.IsPublic() {
		return key, errors.New("is not a valid RSA, EC or Ed25519 public key")
	}
	if public, ok := key.Key.(*rsa.PublicKey); ok && public.N.BitLen() < minRSABits {
		return key, fmt.Errorf("is an RSA key of under %d bits", minRSABits)
	}
	return key, nil
}

// verifies reports whether one of the keys signed the token. The token's header
// only narrows the choice: a key or a URL in it is never used.
func (s *keySet) verifies(t *token) bool {
	known := &s.verified[t.digest[0]]
	if digest := known.Load(); digest != nil && *digest == t.digest {
		return true
	}
	return slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool {
		if differ(key.KeyID, t.header.KeyID) || differ(key.Algorithm, t.header.Algorithm) {
			return false
		}
		_, err := t.signed.Verify(key.Key)
		if err == nil {
			known.Store(new(t.digest))
		}
		return err == nil
	})
}

// differ reports whether both sides state a value, and not the same one.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

// has reports whether the set has a key with this id.
func (s *keySet) has(id string) bool {
	return id != "" && slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool { return key.KeyID == id })
}
