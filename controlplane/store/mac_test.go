package store

import (
	"errors"
	"testing"

	"github.com/waybill-gateway/waybill/test/must"
)

func TestACredentialWithAnyColumnEditedIsNotFound(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db, ctx, b := open(t, location), t.Context(), []byte("b")
		put := func(tx Tx) error {
			return errors.Join(tx.DeleteCredentials(ctx),
				tx.PutToken(ctx, Token{b, "t", "t", "t", "t", 1}), tx.PutSession(ctx, Session{b, "t", "t", 1, b}, 0),
				tx.PutConsoleSession(ctx, ConsoleSession{b, b, 1}, 0), tx.PutFamily(ctx, Family{"t", "t", b, "t", 1}),
				tx.PutRequest(ctx, Request{"t", "t", b, b, "t", 1, b, 0}))
		}
		// Each look-up tries the key as it was put, and as it is once edited.
		found := map[string]func(hash []byte, first, second string) error{
			"tokens":           func(h []byte, _, _ string) error { _, err := db.Token(ctx, h); return err },
			"sessions":         func(h []byte, kind, _ string) error { _, err := db.Session(ctx, kind, h, 0); return err },
			"console_sessions": func(h []byte, _, _ string) error { _, err := db.ConsoleSession(ctx, h, 0); return err },
			"families":         func(_ []byte, gateway, id string) error { _, err := db.Family(ctx, gateway, id); return err },
			"requests":         func(_ []byte, id, _ string) error { _, err := db.Request(ctx, id); return err },
		}
		for _, table := range must.Get(schemaTables(ctx)) {
			find := found[table.name]
			if find == nil {
				continue
			}
			for _, name := range table.columns {
				if name == "announce" || name == "attempts" {
					continue // They only schedule a webhook.
				}
				must.Do(db.Write(ctx, put))
				must.Do(find(b, "t", "t"))
				edited := must.Get(one(ctx, db.Reader, column[any], `SELECT `+name+` FROM `+table.name))
				switch edited.(type) {
				case string:
					edited = "u"
				case int64:
					edited = int64(2)
				default:
					edited = []byte("c")
				}
				must.Do(db.Write(ctx, func(tx Tx) error { return tx.exec(ctx, `UPDATE `+table.name+` SET `+name+` = $1`, edited) }))
				for _, err := range []error{find(b, "t", "t"), find([]byte("c"), "t", "u"), find(b, "u", "t")} {
					if !errors.Is(err, ErrNotFound) {
						t.Errorf("with %s.%s edited: %v", table.name, name, err)
					}
				}
			}
		}
	})
}
