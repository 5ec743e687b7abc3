// Package investigation_test runs the real binary against a whole gateway, and
// tampers with its database and its bundles.
package investigation_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/process"
	"github.com/waybill-gateway/waybill/test/rig"
)

var binary string

func TestMain(m *testing.M) { process.Main(m, &binary) }

const targets = `
- {kind: Bridge, name: ops, gateway: default, agentHost: %q}
- {kind: McpServer, name: tickets, gateway: default, url: %q, facts: [{names: ["*_incident"], resource: "'incident/' + string(arguments.id)"}]}
`

const policies = `
- {kind: Policy, name: agents, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: ["*"]}}
- {kind: Policy, name: close, effect: allow, subject: {provider: corp, groups: [responders]}, actor: {any: true},
   target: {accessType: tool, server: tickets, names: [close_incident]}, resources: ["incident/*"]}
- {kind: Policy, name: refund, effect: allow, subject: {any: true}, actor: {any: true},
   target: {accessType: tool, server: tickets, names: [refund]}, when: "arguments.id < 100"}
- {kind: Policy, name: wiki, effect: allow, subject: {any: true}, actor: {any: true},
   target: {accessType: resource, server: tickets, names: ["https://wiki.example.com/*"]}}
`

// A world is a gateway in front of one upstream, which is both an MCP server and
// any number of agents that ask to be delegated to. The agent "worker" answers with
// a task that has the message's id.
type world struct {
	*rig.Rig
	t            *testing.T
	dir, targets string
	// delegated is the last subject token that an agent received.
	delegated atomic.Pointer[string]
	dana      string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	// The test cache cannot see that the binary is built from this folder, unless a test reads it.
	must.Get(os.ReadDir("../../cmd/waybill"))
	w := &world{t: t, dir: t.TempDir()}
	upstream := httptest.NewServer(http.HandlerFunc(w.serve))
	t.Cleanup(upstream.Close)
	w.Rig, w.targets = rig.New(t), fmt.Sprintf(targets, upstream.URL, upstream.URL+"/mcp")
	w.Apply(w.targets + policies)
	w.dana = w.PersonToken("dana", "responders")
	return w
}

func (w *world) serve(reply http.ResponseWriter, request *http.Request) {
	reply.Header().Set("Content-Type", "application/json")
	switch name, rest, _ := strings.Cut(request.URL.Path[1:], "/"); {
	case name == "mcp":
		fmt.Fprint(reply, `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`)
	case rest != "":
		fmt.Fprintf(reply, `{"name":%q,"description":"","version":"1","skills":[],"defaultInputModes":[],"defaultOutputModes":[],
			"supportedInterfaces":[{"url":%q,"protocolBinding":"JSONRPC","protocolVersion":"1.0"}],
			"capabilities":{"extensions":[{"uri":"https://api.p0.app/agentic/a2a/extensions/subject-delegation/v1",
			"params":{"actor_identity":{"iss":%q,"sub":%[1]q}}}]}}`, name, "http://"+request.Host+"/"+name, w.Agents.URL())
	default:
		var sent struct {
			Params struct {
				Message struct {
					MessageID string
					Metadata  map[string]string
				}
			}
		}
		must.Do(json.NewDecoder(request.Body).Decode(&sent))
		if id := sent.Params.Message.MessageID; name == "worker" && id != "" {
			fmt.Fprintf(reply, `{"jsonrpc":"2.0","id":1,"result":{"task":{"id":%q,"contextId":%[1]q,"status":{"state":"TASK_STATE_WORKING"}}}}`, id)
			return
		}
		w.delegated.Store(new(sent.Params.Message.Metadata["subject_token"]))
		fmt.Fprint(reply, `{"jsonrpc":"2.0","id":1,"result":{"message":{"messageId":"r","role":"ROLE_AGENT","parts":[{"text":"done"}]}}}`)
	}
}

// post makes a call, and returns its receipt's id once the log is still.
func (w *world) post(token, path, method string, params any) string {
	body := must.Get(json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
	request := must.Get(http.NewRequest(http.MethodPost, w.URL+path, strings.NewReader(string(body))))
	request.Header = http.Header{
		"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"A2a-Version": {"1.0"}, "Mcp-Protocol-Version": {"2025-06-18"},
	}
	response := must.Get(http.DefaultClient.Do(request))
	defer response.Body.Close()
	must.Get(io.Copy(io.Discard, response.Body))
	id := response.Header.Get(receipt.IDHeader)
	if w.Decision(id).GetReceipt().GetOutcome() == receipt.Allow {
		w.Result(id)
	}
	return id
}

func (w *world) tool(token, name string, id any) string {
	return w.post(token, "/mcp/tickets", "tools/call", map[string]any{"name": name, "arguments": map[string]any{"id": id}})
}

func (w *world) send(token, agent, messageID string) string {
	return w.post(token, "/a2a/ops/agents/"+agent, "SendMessage",
		map[string]any{"message": map[string]any{"messageId": messageID, "role": "ROLE_USER", "parts": []any{map[string]any{"text": "hello"}}}})
}

// through returns the token of the last of agents, each of which the one before called.
func (w *world) through(token string, agents ...string) string {
	for _, agent := range agents {
		w.send(token, agent, "m1")
		token = w.Token(*w.delegated.Load(), w.AgentJWT(agent))
	}
	return token
}

func (w *world) closeIncidents(count int) {
	for id := range count {
		w.tool(w.dana, "close_incident", id)
	}
}

func (w *world) command(args ...string) *exec.Cmd {
	command := process.Command(binary, args...)
	command.Dir, command.Env = w.dir, append(command.Env, "WAYBILL_CONTROLLER="+w.ControllerURL, "WAYBILL_DATA_DIR="+w.DataDir)
	return command
}

// expect runs waybill, and wants an exit status and some texts in what it prints,
// whatever the spacing.
func (w *world) expect(status int, line string, texts ...string) string {
	w.t.Helper()
	command := w.command(strings.Fields(line)...)
	output, _ := command.CombinedOutput()
	if command.ProcessState.ExitCode() != status {
		w.t.Fatalf("waybill %s: %v\n%s", line, command.ProcessState, output)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(string(output)), " "), text) {
			w.t.Errorf("waybill %s does not say %q:\n%s", line, text, output)
		}
	}
	return string(output)
}

func (w *world) write(name, text string) {
	must.Do(os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o600))
}

func (w *world) read(name string) string {
	return string(must.Get(os.ReadFile(filepath.Join(w.dir, name))))
}

// sqliteInPostgres lets PostgreSQL read CAST(replace(bytes, 'a', 'b') AS BLOB).
const sqliteInPostgres = `DROP DOMAIN IF EXISTS blob; CREATE DOMAIN blob AS bytea;
	CREATE OR REPLACE FUNCTION replace(bytea, text, text) RETURNS bytea RETURN decode(replace(encode($1, 'escape'), $2, $3), 'escape')`

// unguarded opens the database, with the triggers that keep it append-only taken away.
func (w *world) unguarded() *sql.DB {
	driver, source := "sqlite", filepath.Join(w.DataDir, controlplane.DatabaseFile)+"?_pragma=busy_timeout(30000)"
	unguard := "DROP TRIGGER IF EXISTS %s_no_update; DROP TRIGGER IF EXISTS %[1]s_no_delete; DROP TRIGGER IF EXISTS %[1]s_no_replace"
	if w.Database != "" {
		driver, source, unguard = "pgx", w.Database, "ALTER TABLE %s DISABLE TRIGGER USER; "+sqliteInPostgres
	}
	db := must.Get(sql.Open(driver, source))
	for _, table := range []string{"entries", "commits", "changes", "resources"} {
		must.Get(db.Exec(fmt.Sprintf(unguard, table)))
	}
	return db
}

// tamper works on the database while the controller is stopped.
func (w *world) tamper(work func(*sql.DB)) {
	w.StopController()
	db := w.unguarded()
	work(db)
	must.Do(db.Close())
	w.StartController()
}

func (w *world) exec(statements string) {
	w.tamper(func(db *sql.DB) { must.Get(db.Exec(statements)) })
}
