package investigation_test

import "testing"

func TestTheCommandLineKnowsClients(t *testing.T) {
	w := newWorld(t)
	w.write("client.yaml", `
- {kind: Client, name: desktop, gateway: default, redirectUris: ["http://127.0.0.1/callback"]}
- {kind: Policy, name: in-person, effect: deny, subject: {any: true}, actor: {clients: [desktop]}, target: {accessType: tool}}`)
	w.expect(0, "apply -f client.yaml", "desktop")
	w.expect(0, "get clients", "http://127.0.0.1/callback")
	w.expect(1, "delete client desktop", "actor.clients[0]")

	const check = `check --subject corp/dana --target tool:tickets/refund --arguments {"id":1}`
	w.expect(0, check+" --expect allow")
	w.expect(0, check+" --client desktop --expect deny", "in-person")
	w.expect(1, check+" --client laptop", `no Client "laptop"`)

	w.expect(1, "revoke --client laptop --reason drill", "does not exist")
	w.expect(0, "revoke --client desktop --reason drill --wait 30s", `"desktop" of waybill:client`)
	w.expect(0, check+" --client desktop --expect deny", "revoked")
}
