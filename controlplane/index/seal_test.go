package index_test

import (
	"bytes"
	"database/sql"
	"errors"
	"path/filepath"
	"testing"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

func TestAnAlteredIndexIsFoundAndNotBelieved(t *testing.T) {
	for name, c := range map[string]struct {
		statement           string
		searchErr, ownerErr error
	}{
		"nothing":          {statement: `SELECT 1`},
		"keys cut":         {statement: `UPDATE postings SET data = substr(data, -16)`, searchErr: index.ErrDamaged},
		"keys deleted":     {statement: `DELETE FROM postings WHERE length(data) > 16`, searchErr: index.ErrDamaged},
		"a span changed":   {statement: `UPDATE segments SET last_id = 0`, searchErr: index.ErrDamaged},
		"a segment gone":   {statement: `DELETE FROM segments WHERE start = 0`},
		"an owner changed": {statement: `UPDATE owners SET data = CAST(replace(data, 'dana', 'erin') AS BLOB)`, ownerErr: index.ErrDamaged},
		"an owner cut":     {statement: `UPDATE owners SET data = CAST(x'00' || substr(data, -16) AS BLOB)`, ownerErr: index.ErrDamaged},
		"an owner deleted": {statement: `DELETE FROM owners WHERE length(data) > 32`, ownerErr: index.ErrDamaged},
		"no owners at all": {statement: `DELETE FROM owners`, ownerErr: index.ErrDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "db")
			db := must.Get(store.Open(t.Context(), path))
			defer db.Close()
			x := open(t, db, 1)
			owned := index.Claim{Key: index.Key{1}, Owner: index.Owner(bytes.Repeat([]byte("dana"), 4))}
			for range 2 {
				keys := index.KeysOf(&waybillv1.Entry{Record: &waybillv1.Entry_Receipt{Receipt: &waybillv1.Receipt{Id: receipt.NewID(), Skill: "close"}}}, nil)
				keys.Claims = []index.Claim{owned}
				x.Add(keys)
			}
			must.Do(x.Store(t.Context()))
			direct := must.Get(sql.Open("sqlite", path))
			defer direct.Close()
			must.Get(direct.Exec(c.statement))

			x = open(t, db, 1)
			if err := x.Verify(t.Context()); errors.Is(err, index.ErrDamaged) == (name == "nothing") {
				t.Errorf("verifying gave %v", err)
			}
			for _, err := range x.Search(t.Context(), index.Query{Clauses: []index.Clause{index.Is("close", index.Skill)}, Stop: 2}) {
				if !errors.Is(err, c.searchErr) {
					t.Errorf("searching gave %v", err)
				}
			}
			if owner, err := x.Owner(t.Context(), owned.Key, 0); !errors.Is(err, c.ownerErr) || err == nil && owner != owned.Owner {
				t.Errorf("the owner is %q, %v", owner, err)
			}
		})
	}
}
