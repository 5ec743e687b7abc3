package store

import "context"

// A Resource is one version of a resource.
type Resource struct {
	Kind, Name string
	// Version wrote this row. Created is the version since which the resource has existed.
	Version, Created int64
	// Body is nil for a deletion.
	Body []byte
}

func (r *Resource) fields() []any { return []any{&r.Kind, &r.Name, &r.Version, &r.Created, &r.Body} }

// PutResource adds a version of a resource.
func (tx Tx) PutResource(ctx context.Context, r Resource) error {
	var body any
	if r.Body != nil {
		body = r.Body
	}
	return tx.exec(ctx, `INSERT INTO resources (kind, name, version, created, body) VALUES ($1, $2, $3, $4, $5)`,
		r.Kind, r.Name, r.Version, r.Created, body)
}

// isNewest holds for the row of a resource that was in force at version $1.
const isNewest = `version = (SELECT max(version) FROM resources WHERE kind = r.kind AND name = r.name AND version <= $1)`

// ResourcesChanged returns what turns the configuration at one version into that
// at a later one: the last row of each resource written in between.
func (r *Reader) ResourcesChanged(ctx context.Context, from, to int64) ([]Resource, error) {
	return all(ctx, r, (*Resource).fields, `SELECT kind, name, version, created, body FROM resources r
		WHERE version > $2 AND version <= $1 AND `+isNewest, to, from)
}

// ResourcesAt returns up to limit of the resources that existed at a version, in
// order, from the first after the given kind and name.
func (r *Reader) ResourcesAt(ctx context.Context, version int64, kind, name string, limit int) ([]Resource, error) {
	return all(ctx, r, (*Resource).fields, `SELECT kind, name, version, created, body FROM resources r
		WHERE (kind, name) > ($2, $3) AND body IS NOT NULL AND `+isNewest+` ORDER BY kind, name LIMIT $4`, version, kind, name, limit)
}

// ResourceAt returns the row of a resource that was in force at a version.
func (r *Reader) ResourceAt(ctx context.Context, version int64, kind, name string) (Resource, error) {
	return one(ctx, r, (*Resource).fields, `SELECT kind, name, version, created, body FROM resources
		WHERE kind = $2 AND name = $3 AND version <= $1 ORDER BY version DESC LIMIT 1`, version, kind, name)
}

// Sealed is an encrypted key or secret.
type Sealed struct {
	Purpose, Name string
	// Updated is in nanoseconds since 1970.
	Updated int64
	Value   []byte
}

func (s *Sealed) fields() []any { return []any{&s.Purpose, &s.Name, &s.Updated, &s.Value} }

// Sealed returns the values that have a purpose, by name.
func (r *Reader) Sealed(ctx context.Context, purpose string) ([]Sealed, error) {
	return all(ctx, r, (*Sealed).fields, `SELECT purpose, name, updated, value FROM sealed WHERE purpose = $1 ORDER BY name`, purpose)
}

// PutSealed creates or replaces a sealed value.
func (tx Tx) PutSealed(ctx context.Context, s Sealed) error {
	return tx.exec(ctx, `INSERT INTO sealed (purpose, name, updated, value) VALUES ($1, $2, $3, $4)
		ON CONFLICT (purpose, name) DO UPDATE SET updated = excluded.updated, value = excluded.value`, s.Purpose, s.Name, s.Updated, s.Value)
}

// DeleteSealed deletes a sealed value.
func (tx Tx) DeleteSealed(ctx context.Context, purpose, name string) error {
	return tx.exec(ctx, `DELETE FROM sealed WHERE purpose = $1 AND name = $2`, purpose, name)
}
