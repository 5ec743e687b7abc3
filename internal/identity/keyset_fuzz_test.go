package identity

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"testing"

	"github.com/go-jose/go-jose/v4"
)

func FuzzAKeySetHoldsOnlySoundPublicKeys(f *testing.F) {
	curved, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	short, _ := rsa.GenerateKey(rand.Reader, 1024)
	edwards, _, _ := ed25519.GenerateKey(rand.Reader)
	for _, key := range []any{curved, curved.Public(), short.Public(), edwards, []byte("shared")} {
		seed, _ := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key, Use: "sig"}}})
		f.Add(seed)
	}
	f.Add([]byte(`{"keys":[null,7,{"key_ops":["sign"]},{"kty":"OKP","crv":"Ed25519","x":"AQ"}]}`))

	f.Fuzz(func(t *testing.T, text []byte) {
		set, err := parseKeySet(text)
		if err != nil {
			return
		}
		for _, key := range set.keys {
			sound := false
			switch public := key.Key.(type) {
			case *rsa.PublicKey:
				sound = public.N.BitLen() >= minRSABits
			case *ecdsa.PublicKey:
				_, offCurve := public.Bytes()
				sound = offCurve == nil
			case ed25519.PublicKey:
				sound = len(public) == ed25519.PublicKeySize
			}
			if !sound || key.Use == "enc" {
				t.Fatalf("%s gives the key %+v", text, key)
			}
		}
	})
}
