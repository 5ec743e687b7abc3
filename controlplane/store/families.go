package store

import "context"

// A Family is a sign-in and its one good token. Expires is in nanoseconds since 1970.
type Family struct {
	Gateway, ID string
	// TokenHash is nil once the family has ended.
	TokenHash []byte
	Sealed    string
	Expires   int64
}

func (f *Family) fields() []any { return []any{&f.Gateway, &f.ID, &f.TokenHash, &f.Sealed, &f.Expires} }

func (f Family) covered() []any {
	return []any{"families", f.Gateway, f.ID, f.TokenHash, f.Sealed, f.Expires}
}

// Family returns the family of a gateway that has an id.
func (r *Reader) Family(ctx context.Context, gateway, id string) (Family, error) {
	return oneGenuine(ctx, r, (*Family).fields, `SELECT gateway, id, token_hash, sealed, expires, mac FROM families WHERE gateway = $1 AND id = $2`, gateway, id)
}

// PutFamily creates or replaces a family.
func (tx Tx) PutFamily(ctx context.Context, f Family) error {
	return tx.exec(ctx, `INSERT INTO families (gateway, id, token_hash, sealed, expires, mac) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (gateway, id) DO UPDATE SET token_hash = excluded.token_hash, sealed = excluded.sealed, expires = excluded.expires, mac = excluded.mac`,
		f.Gateway, f.ID, f.TokenHash, f.Sealed, f.Expires, tx.mac(f))
}

// DeleteFamilies deletes the families that expired before a time.
func (tx Tx) DeleteFamilies(ctx context.Context, before int64) error {
	return tx.exec(ctx, `DELETE FROM families WHERE expires < $1`, before)
}
