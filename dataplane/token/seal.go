package token

import (
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/waybill-gateway/waybill/internal/aead"
)

const saltBytes = 16

var sealedEncoding = base64.RawURLEncoding.Strict()

// Seal returns value, as JSON, in URL-safe text that only this gateway's replicas
// can read or make. It opens only for the same purpose, and not after an emergency rotation.
func (i *Issuer) Seal(purpose string, value any) (string, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return "", fmt.Errorf("seal %s: %w", purpose, err)
	}
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // never fails
	return sealedEncoding.EncodeToString(i.sealer(purpose, salt).Seal(salt, nil, plain, nil)), nil
}

// Unseal reads what Seal made into value, and reports whether it could.
func (i *Issuer) Unseal(purpose, sealed string, value any) bool {
	data, err := sealedEncoding.DecodeString(sealed)
	if err != nil || len(data) < saltBytes {
		return false
	}
	plain, err := i.sealer(purpose, data[:saltBytes]).Open(nil, nil, data[saltBytes:], nil)
	return err == nil && json.Unmarshal(plain, value) == nil
}

// sealer has a key for each value. Strangers can have values sealed, and so could
// otherwise take one key past the number of messages that GCM is safe for.
func (i *Issuer) sealer(purpose string, salt []byte) cipher.AEAD {
	return aead.New(aead.Key(i.Secret("seal", purpose, string(salt))))
}
