package promises

// Promise 6: no reusable credential in a receipt, a log line, an error or a reply.

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestNoCredentialIsInAnyOutputOrStoredFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.useFacts()
	const marker = "MARKERmarker0123456789"
	person, agent := w.PersonJWT("dana"), w.AgentJWT("triage")
	gateway := w.Token(person, "")
	subject := w.delegate(gateway, "triage")
	tokens := []string{marker, "a." + marker + ".c", person, agent, gateway, subject, w.lastCall().sessionToken()}

	var output strings.Builder
	w.inAgent(func(reply http.ResponseWriter, r *http.Request, call dispatched) bool {
		echo := r.Header.Get("Authorization") + " " + call.subjectToken() + " " + subject
		reply.Header().Set("X-Echo", echo)
		fmt.Fprintf(reply, `{"jsonrpc":"2.0","id":1,"result":{"message":{"messageId":"r","role":"ROLE_AGENT","parts":[{"text":%q}]}}}`, echo)
		return true
	})
	tryEverything := func() {
		for _, token := range tokens {
			fmt.Fprint(&output, w.post(token, "triage", hello), w.post(token, "nobody/"+marker[:3], hello))
			for _, form := range [][2]string{{token, ""}, {"", token}, {token, agent}, {subject, token}} {
				fmt.Fprint(&output, w.Exchange(rig.Form(form[0], form[1])).Description)
			}
		}
		fmt.Fprint(&output,
			w.post(gateway, "incident", about("https://dana:"+marker+"@host/path?key="+marker)),
			w.post(gateway, "incident", about("jdbc:postgresql://dana:"+marker+"@host/db")),
			w.post(gateway, "incident", about("page/https://dana:"+marker+"@host/?key="+marker)),
			w.post(gateway, "incident", about(" https://host/?key="+marker)),
			w.post(gateway, "incident", about(subject)),
			w.post(gateway, "triage", message(gateway, "{}")),
			w.post(gateway, "triage", strings.Replace(hello, "hello", marker, 1)),
			w.post(gateway, "triage", `{"`+marker),
		)
	}
	tryEverything()
	w.Delete("Policy", "all")
	tryEverything()
	w.Advance(13 * time.Hour)
	tryEverything()

	places := map[string]string{"replies": output.String(), "receipts": fmt.Sprint(w.Decisions()), "logs": w.Logs(), "database": string(w.Stored())}
	files, _ := filepath.Glob(filepath.Join(w.DataDir, "*"))
	for _, file := range files {
		stored, _ := os.ReadFile(file)
		places[file] = string(stored)
	}
	if !strings.Contains(places["replies"], "Bearer ****") || !strings.Contains(places["receipts"], "https://dana:"+receipt.Concealed) || len(files) == 0 {
		t.Fatal("the echo, the URI or the files were not reached")
	}
	for _, call := range w.seen {
		tokens = append(tokens, call.sessionToken(), call.subjectToken())
		if strings.Contains(fmt.Sprint(call.header), gateway) {
			t.Error("the caller's token went upstream")
		}
	}
	for place, text := range places {
		for _, token := range tokens {
			// A JWT is useless without its signature.
			if secret := token[strings.LastIndex(token, ".")+1:]; len(secret) > 1 && strings.Contains(text, secret) {
				t.Errorf("%s hold %s", place, token)
			}
		}
	}
}
