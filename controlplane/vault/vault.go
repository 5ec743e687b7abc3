// Package vault encrypts keys and secrets under a key that is kept in a file, so
// that a copy of the database alone gives none of them away.
package vault

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/aead"
	"github.com/waybill-gateway/waybill/internal/durable"
	"github.com/waybill-gateway/waybill/internal/textfile"
)

const keyBytes = len(aead.Key{})

// A Vault seals and opens values with AES-256-GCM.
type Vault struct {
	cipher cipher.AEAD
	path   string
	// RowKey makes the MACs of the store's rows.
	RowKey []byte
}

// Create writes a new key file.
func Create(path string) error {
	return durable.WriteLine(path, hex.EncodeToString(Random()))
}

// Load reads a key file.
func Load(path string) (*Vault, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("read the key that the database's keys are encrypted under: %w", err)
	}
	key, err := hex.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(key) != keyBytes {
		return nil, fmt.Errorf("%s must hold %d hex digits", path, 2*keyBytes)
	}
	rowKey, err := hkdf.Key(sha256.New, key, nil, "waybill row", keyBytes)
	return &Vault{cipher: aead.New(aead.Key(key)), path: path, RowKey: rowKey}, err
}

// Seal returns value as a row. It opens only under the same purpose and name.
func (v *Vault) Seal(purpose, name string, value []byte, now time.Time) store.Sealed {
	row := store.Sealed{Purpose: purpose, Name: name, Updated: now.UnixNano()}
	row.Value = v.cipher.Seal(nil, nil, value, label(row))
	return row
}

// Open returns the value in a row.
func (v *Vault) Open(row store.Sealed) ([]byte, error) {
	value, err := v.cipher.Open(nil, nil, row.Value, label(row))
	if err != nil {
		return nil, fmt.Errorf("%s does not decrypt the database's %s %q", v.path, row.Purpose, row.Name)
	}
	return value, nil
}

func label(row store.Sealed) []byte {
	return []byte(row.Purpose + "\x00" + row.Name)
}

// Random returns 256 random bits.
func Random() []byte {
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // never fails
	return key
}
