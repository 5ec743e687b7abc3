package store

import "context"

// A ConnectionKey names a person's account at an MCP server.
type ConnectionKey struct{ Server, Issuer, Subject string }

// A Connection is that account. Its times are in nanoseconds since 1970.
type Connection struct {
	ConnectionKey
	Provider                   string
	Created, Refreshed, Leased int64
	Tokens                     []byte
}

const connectionColumns = `server, issuer, subject, provider, created, refreshed, leased, tokens`

func (c *Connection) fields() []any {
	return []any{&c.Server, &c.Issuer, &c.Subject, &c.Provider, &c.Created, &c.Refreshed, &c.Leased, &c.Tokens}
}

// A ConnectionFilter matches the connections that have each field that is not empty.
type ConnectionFilter struct{ Server, Issuer, Subject, Provider string }

const connectionMatches = `($1 = '' OR server = $1) AND ($2 = '' OR issuer = $2) AND ($3 = '' OR subject = $3) AND ($4 = '' OR provider = $4)`

// Connection returns the one that has a key.
func (r *Reader) Connection(ctx context.Context, key ConnectionKey) (Connection, error) {
	return one(ctx, r, (*Connection).fields, `SELECT `+connectionColumns+` FROM connections
		WHERE server = $1 AND issuer = $2 AND subject = $3`, key.Server, key.Issuer, key.Subject)
}

// Connections returns up to limit of those that match, in order, from the first after a key.
func (r *Reader) Connections(ctx context.Context, f ConnectionFilter, after ConnectionKey, limit int) ([]Connection, error) {
	return all(ctx, r, (*Connection).fields, `SELECT `+connectionColumns+` FROM connections
		WHERE `+connectionMatches+` AND (server, issuer, subject) > ($5, $6, $7) ORDER BY server, issuer, subject LIMIT $8`,
		f.Server, f.Issuer, f.Subject, f.Provider, after.Server, after.Issuer, after.Subject, int64(limit))
}

// PutConnection creates or replaces a connection.
func (tx Tx) PutConnection(ctx context.Context, c Connection) error {
	return tx.exec(ctx, `INSERT INTO connections (`+connectionColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (server, issuer, subject) DO UPDATE SET provider = excluded.provider, created = excluded.created,
		refreshed = excluded.refreshed, leased = excluded.leased, tokens = excluded.tokens`,
		c.Server, c.Issuer, c.Subject, c.Provider, c.Created, c.Refreshed, c.Leased, c.Tokens)
}

// DeleteConnections deletes those that match.
func (tx Tx) DeleteConnections(ctx context.Context, f ConnectionFilter) error {
	return tx.exec(ctx, `DELETE FROM connections WHERE `+connectionMatches, f.Server, f.Issuer, f.Subject, f.Provider)
}
