package ledger

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/controlplane/store"
)

// A Key is the log's key. It never leaves the controller.
type Key struct {
	signer   note.Signer
	verifier note.Verifier
	public   string
	tagger   cipher.Block
	// index makes the MACs of the index's blocks.
	index []byte
}

// NewKey returns the text of a new key, both halves. Its name is the origin line
// of every checkpoint, so it is random to tell logs apart, and short to keep proofs small.
func NewKey() (string, error) {
	private, public, err := note.GenerateKey(rand.Reader, "waybill/"+strings.ToLower(rand.Text()[:12]))
	return private + "\n" + public, err
}

// ParseKey reads what NewKey returned.
func ParseKey(text string) (key Key, err error) {
	private, public, _ := strings.Cut(text, "\n")
	key.public = public
	if key.signer, err = note.NewSigner(private); err != nil {
		return Key{}, fmt.Errorf("read the log's key: %w", err)
	}
	if key.verifier, err = note.NewVerifier(public); err != nil {
		return Key{}, fmt.Errorf("read the log's key: %w", err)
	}
	if key.index, err = hkdf.Key(sha256.New, []byte(private), nil, "waybill index block", 32); err != nil {
		return Key{}, err
	}
	tagKey, err := hkdf.Key(sha256.New, []byte(private), nil, "waybill entry tag", 32)
	if err != nil {
		return Key{}, err
	}
	key.tagger, err = aes.NewCipher(tagKey)
	return key, err
}

// Public returns the public half, in signed-note form.
func (k Key) Public() string { return k.public }

// tag returns the CBC-MAC of a leaf's hash, cut to 64 bits. A checkpoint shows that
// something in its commit was altered; tags show which entry, even to one who finds
// every stored hash recomputed.
func (k Key) tag(leaf tlog.Hash) int64 {
	first, second := leaf[:aes.BlockSize], leaf[aes.BlockSize:]
	k.tagger.Encrypt(first, first)
	for i := range second {
		second[i] ^= first[i]
	}
	k.tagger.Encrypt(second, second)
	return int64(binary.BigEndian.Uint64(second))
}

// wrote reports whether a row's leaf is one that this key's holder stored.
func (k Key) wrote(row store.Entry) bool { return k.tag(tlog.RecordHash(row.Leaf)) == row.Tag }
