package investigation_test

import (
	"database/sql"
	"net/http"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

func TestWritingToTheDatabaseMakesNobodyAnAdmin(t *testing.T) {
	w := newWorld(t)
	w.write("forged.token", "waybill_forged")
	w.write("session.token", "waybill_session_forged")
	w.tamper(func(db *sql.DB) {
		must.Get(db.Exec(`INSERT INTO tokens SELECT $1, 'forged', role, gateway, author, created, mac FROM tokens WHERE role = 'admin'`, receipt.Hash("waybill_forged")))
		must.Get(db.Exec(`INSERT INTO sessions VALUES ($1, 'token', 'corp/dana', 9000000000000000000, $2, NULL)`, receipt.Hash("waybill_session_forged"), []byte("{}")))
		must.Get(db.Exec(`UPDATE tokens SET role = 'admin', gateway = '' WHERE role = 'replica'`))
	})
	w.expect(1, "get policies --token-file forged.token", "not one of this controller's")
	w.expect(1, "get policies --token-file session.token", "the sign-in has ended")
	w.expect(1, "get policies --token-file "+w.DataDir+"/replica.token", "not one of this controller's")
	w.expect(0, "get policies", "refund")
}

func TestNothingIsDecidedByResourcesThatTheLogDoesNotVouchFor(t *testing.T) {
	for name, statements := range map[string]string{
		"an edited policy":         `UPDATE resources SET body = CAST(replace(body, 'responders', 'bystanders') AS BLOB) WHERE name = 'close'`,
		"a revocation taken out":   `DELETE FROM resources WHERE kind = 'Revocation'`,
		"and its change with it":   `DELETE FROM resources WHERE version = 4; DELETE FROM changes WHERE version = 4`,
		"a revocation made absent": `INSERT INTO resources SELECT kind, name, 5, 0, NULL FROM resources WHERE kind = 'Revocation'`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.expect(0, "revoke --provider corp --subject dana --reason stolen")
			w.Delete("Policy", "wiki")
			w.exec(statements)
			w.expect(1, "check --subject corp/dana --target tool:tickets/refund", "run `waybill receipts verify`")
			w.expect(1, "doctor --token-file "+w.DataDir+"/replica.token", "run `waybill receipts verify`")
			ready := must.Get(http.Get(w.ControllerURL + "/readyz"))
			if ready.Body.Close(); ready.StatusCode != http.StatusServiceUnavailable {
				t.Errorf("/readyz gave %s", ready.Status)
			}
			w.expect(1, "receipts verify")
		})
	}
}

func TestAResourceThatNoChangeMadeIsNotInForce(t *testing.T) {
	w := newWorld(t)
	w.Delete("Policy", "close")
	w.exec(`DELETE FROM resources WHERE version = 4; INSERT INTO resources SELECT kind, 'again', 4, 4, body FROM resources WHERE name = 'close'`)
	w.RestartReplicas()
	if got := w.Decision(w.tool(w.dana, "close_incident", 1)).GetReceipt().GetReason(); got != string(receipt.NoMatchingPolicy) {
		t.Errorf("the call was decided as %s", got)
	}
}
