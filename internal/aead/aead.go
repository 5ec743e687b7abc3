// Package aead makes the one cipher that Waybill seals with.
package aead

import (
	"crypto/aes"
	"crypto/cipher"
)

// A Key is for AES-256. It is safe for at most 2^32 messages.
type Key = [32]byte

// New returns AES-256-GCM that puts a random nonce before each message, so Seal
// and Open take none.
func New(key Key) cipher.AEAD {
	// Neither call can fail with a key of this size.
	block, _ := aes.NewCipher(key[:])
	gcm, _ := cipher.NewGCMWithRandomNonce(block)
	return gcm
}
