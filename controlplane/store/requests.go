package store

import "context"

// A Request is an access request or a grant. Times are in nanoseconds since 1970.
type Request struct {
	ID, Gateway     string
	Caller, Binding []byte
	State           string
	Expires         int64
	Body            []byte
	// Attempts counts the failures of its webhook.
	Attempts int64
}

const selectRequests = `SELECT id, gateway, caller, binding, state, expires, body, attempts, mac FROM requests `

func (r *Request) fields() []any {
	return []any{&r.ID, &r.Gateway, &r.Caller, &r.Binding, &r.State, &r.Expires, &r.Body, &r.Attempts}
}

func (r Request) covered() []any {
	return []any{"requests", r.ID, r.Gateway, r.Caller, r.Binding, r.State, r.Expires, r.Body}
}

// PutRequest replaces a request, or creates it and makes it due to be announced.
func (tx Tx) PutRequest(ctx context.Context, r Request) error {
	return tx.exec(ctx, `INSERT INTO requests (id, gateway, caller, binding, state, expires, body, mac, announce) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0)
		ON CONFLICT (id) DO UPDATE SET state = excluded.state, expires = excluded.expires, body = excluded.body, mac = excluded.mac`,
		r.ID, r.Gateway, r.Caller, r.Binding, r.State, r.Expires, r.Body, tx.mac(r))
}

// Request returns the request that has an id.
func (r *Reader) Request(ctx context.Context, id string) (Request, error) {
	return oneGenuine(ctx, r, (*Request).fields, selectRequests+`WHERE id = $1`, id)
}

// RequestsBound returns the requests with a binding that expire after a time.
func (r *Reader) RequestsBound(ctx context.Context, binding []byte, after int64) ([]Request, error) {
	return allGenuine(ctx, r, (*Request).fields, selectRequests+`WHERE binding = $1 AND expires > $2`, binding, after)
}

// CountRequests returns how many of a caller's requests are in a state and expire after a time.
func (r *Reader) CountRequests(ctx context.Context, caller []byte, state string, after int64) (int, error) {
	return one(ctx, r, column[int], `SELECT count(*) FROM requests WHERE caller = $1 AND state = $2 AND expires > $3`, caller, state, after)
}

// CountAllRequests is CountRequests for every caller together.
func (r *Reader) CountAllRequests(ctx context.Context, state string, after int64) (int, error) {
	return one(ctx, r, column[int], `SELECT count(*) FROM requests WHERE state = $1 AND expires > $2`, state, after)
}

// Requests visits the requests that expire after a time and whose ids sort before
// one, newest first, until visit returns false.
func (r *Reader) Requests(ctx context.Context, after int64, beforeID string, visit func(Request) bool) error {
	const pageSize = 256
	for {
		page, err := allGenuine(ctx, r, (*Request).fields, selectRequests+`WHERE expires > $1 AND id < $2 ORDER BY id DESC LIMIT $3`, after, beforeID, pageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, request := range page {
			if beforeID = request.ID; !visit(request) {
				return nil
			}
		}
	}
}

// GatewaysToAnnounce returns the gateways that have a request whose webhook is due at a time.
func (r *Reader) GatewaysToAnnounce(ctx context.Context, at int64) ([]string, error) {
	return all(ctx, r, column[string], `SELECT DISTINCT gateway FROM requests WHERE announce <= $1`, at)
}

// RequestsToAnnounce returns up to limit of a gateway's requests whose webhook is due at a time.
func (r *Reader) RequestsToAnnounce(ctx context.Context, gateway string, at int64, limit int) ([]Request, error) {
	return allGenuine(ctx, r, (*Request).fields, selectRequests+`WHERE announce <= $1 AND gateway = $2 ORDER BY announce LIMIT $3`, at, gateway, limit)
}

// ScheduleAnnouncement says when next to try a request's webhook. nil is never.
func (tx Tx) ScheduleAnnouncement(ctx context.Context, id string, at *int64, attempts int64) error {
	return tx.exec(ctx, `UPDATE requests SET announce = $2, attempts = $3 WHERE id = $1`, id, at, attempts)
}

// DeleteRequests deletes the requests that expired before a time.
func (tx Tx) DeleteRequests(ctx context.Context, before int64) error {
	return tx.exec(ctx, `DELETE FROM requests WHERE expires < $1`, before)
}
