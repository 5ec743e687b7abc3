package store

import "context"

// A Token is what is kept of a token for the API.
type Token struct {
	Hash       []byte
	Name, Role string
	// Gateway is empty unless the token is a replica's.
	Gateway string
	Author  string
	// Created is in nanoseconds since 1970.
	Created int64
}

const tokenColumns = `hash, name, role, gateway, author, created, mac`

func (t *Token) fields() []any {
	return []any{&t.Hash, &t.Name, &t.Role, &t.Gateway, &t.Author, &t.Created}
}

func (t Token) covered() []any {
	return []any{"tokens", t.Hash, t.Name, t.Role, t.Gateway, t.Author, t.Created}
}

// Token returns the token that has a hash.
func (r *Reader) Token(ctx context.Context, hash []byte) (Token, error) {
	return oneGenuine(ctx, r, (*Token).fields, `SELECT `+tokenColumns+` FROM tokens WHERE hash = $1`, hash)
}

// ReplicaTokens returns the tokens of all replicas, by gateway and name.
func (r *Reader) ReplicaTokens(ctx context.Context) ([]Token, error) {
	return allGenuine(ctx, r, (*Token).fields, `SELECT `+tokenColumns+` FROM tokens WHERE gateway <> '' ORDER BY gateway, name`)
}

// PutToken creates a token, or replaces the one of its name.
func (tx Tx) PutToken(ctx context.Context, t Token) error {
	return tx.exec(ctx, `INSERT INTO tokens (`+tokenColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (name) DO UPDATE SET hash = excluded.hash, role = excluded.role, gateway = excluded.gateway,
			author = excluded.author, created = excluded.created, mac = excluded.mac`, t.Hash, t.Name, t.Role, t.Gateway, t.Author, t.Created, tx.mac(t))
}

// DeleteToken deletes the token that has a name.
func (tx Tx) DeleteToken(ctx context.Context, name string) error {
	return tx.exec(ctx, `DELETE FROM tokens WHERE name = $1`, name)
}

// DeleteTokens deletes the tokens of a gateway's replicas.
func (tx Tx) DeleteTokens(ctx context.Context, gateway string) error {
	return tx.exec(ctx, `DELETE FROM tokens WHERE gateway = $1`, gateway)
}
