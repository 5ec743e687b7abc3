package demo

import (
	"context"
	"errors"
	"os"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
)

// invitation's indented lines work when pasted, in order, into a POSIX shell.
const invitation = `
The demo is still up. Dana has asked to close the incident once more, and that waits
for Lee. This link opens the console as Lee. It works once, within 10 minutes:

  {console}

For another, run "waybill console --token-file lee-admin.jwt".

In another terminal, point the command line at the demo:

    cd {dir}
    waybill() { {program} "$@"; }
    export WAYBILL_CONTROLLER={controller} WAYBILL_GATEWAY={gateway}
    export WAYBILL_TOKEN_FILE="$PWD/data/admin.token"

Look around:

    waybill get policies
    waybill receipts list
    waybill receipts list --resource incident/4711 --skill close_incident
    waybill receipts verify

Ask as Dana:

    ask() { curl -sS {agent} -w '\n' \
      -H "Authorization: Bearer $1" -H 'A2A-Version: 1.0' -H 'Content-Type: application/json' \
      -d '{"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": {"messageId": "m1",
           "role": "ROLE_USER", "parts": [{"data": {"skill": "'"$2"'", "id": 4711}}]}}}'; }
    dana=$(waybill token --subject-token-file dana.jwt)
    ask "$dana" read-incident

Ask as the nightly agent:

    ask "$(waybill token --assertion-file nightly.jwt)" close-incident

Close it again as Dana, which Lee must approve:

    ask "$dana" close-incident
    waybill requests list
    waybill requests approve "$(waybill requests list | awk 'NR == 2 { print $1 }')" --token-file lee-admin.jwt
    waybill get grants
    ask "$dana" close-incident
    waybill receipts changes

Take Dana's access away, which binds at once, and give it back:

    waybill delete policy responders-ask-triage
    ask "$dana" read-incident
    waybill apply -f resources

Press Ctrl-C here to stop the demo and delete its folder.`

// keep prints a link and commands to try, and waits for ctx to end.
func (s *stage) keep(ctx context.Context) error {
	dana, danaErr := s.Dana()
	nightly, nightlyErr := s.Nightly()
	program, err := os.Executable()
	if err := errors.Join(danaErr, nightlyErr, err,
		os.WriteFile(s.path("dana.jwt"), []byte(dana.SubjectToken), 0o600),
		os.WriteFile(s.path("nightly.jwt"), []byte(nightly.Assertion), 0o600),
	); err != nil {
		return err
	}
	if _, err := s.ask(ctx, dana, CloseIncident); err != nil {
		return err
	}
	console, err := s.consoleLink(ctx, "lee")
	if err != nil {
		return err
	}
	s.say("%s", strings.NewReplacer(
		"{console}", console,
		"{dir}", shellQuote(s.dir), "{program}", shellQuote(program),
		"{controller}", s.controllerURL, "{gateway}", s.gatewayURL, "{agent}", s.agentURL("triage"),
	).Replace(invitation))
	<-ctx.Done()
	return nil
}

// consoleLink signs a browser in as a responder who has answered a request.
func (s *stage) consoleLink(ctx context.Context, name string) (string, error) {
	client, err := apiclient.New(s.path(name+"-admin.jwt"), "")
	if err != nil {
		return "", err
	}
	defer client.CloseIdleConnections()
	link, err := waybillv1connect.NewConsoleServiceClient(apiclient.At(client, s.controllerURL)).CreateConsoleLink(ctx, new(waybillv1.CreateConsoleLinkRequest))
	return s.controllerURL + link.GetPath(), err
}

func shellQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
