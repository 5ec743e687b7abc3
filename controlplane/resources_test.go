package controlplane_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/test/must"
)

// problems returns "index kind/name field" for each problem in err, with -1 for no index.
func problems(err error) (found []string) {
	for _, problem := range apiclient.Problems(err) {
		index := int32(-1)
		if problem.Index != nil {
			index = problem.GetIndex()
		}
		found = append(found, strings.TrimSpace(fmt.Sprintf("%d %s/%s %s", index, problem.GetRef().GetKind(), problem.GetRef().GetName(), problem.GetField())))
	}
	return found
}

func TestAnInvalidApplyNamesTheFieldAndChangesNothing(t *testing.T) {
	t.Parallel()
	h := start(t)
	version := h.apply(corp, ops, tickets, reading)
	toAgent := with(reading, "'tool', 'server': 'tickets'", "'agent', 'bridge': 'ops'")
	for text, want := range map[string]string{
		`{}`: "1 /",
		with(tickets, "'tickets',", "'no_good',"):                                     "1 McpServer/no_good name",
		with(tickets, "https://", "https://me:secret@"):                               "1 McpServer/tickets url",
		with(tickets, "default", "missing"):                                           "1 McpServer/tickets gateway",
		with(tickets, "'url'", "'upstream': {'ca': 'x'}, 'url'"):                      "1 McpServer/tickets upstream.ca",
		with(tickets, "'url'", "'upstream': {'timeout': '10ms'}, 'url'"):              "1 McpServer/tickets upstream.timeout",
		with(tickets, "'url'", "'upstream': {'idleTimeout': '0.000001ms'}, 'url'"):    "1 McpServer/tickets upstream.idleTimeout",
		with(tickets, "'url'", "'credential': {}, 'url'"):                             "1 McpServer/tickets credential",
		with(tickets, "'url'", "'facts': [{'names': ['*'], 'action': '1 +'}], 'url'"): "1 McpServer/tickets facts[0].action",
		withSecret: "1 McpServer/tickets credential.header.secret",
		with(ops, "'url'", "'cardUrl': 'card.json', 'url'"):                                         "1 Bridge/ops agents[0].cardUrl",
		with(ops, "'url'", "'actorIdentity': {'sub': 'a'}, 'url'"):                                  "1 Bridge/ops agents[0].actorIdentity.iss",
		with(ops, "'url'", "'facts': {'skill': 'arguments.skill'}, 'url'"):                          "1 Bridge/ops agents[0].facts.skill",
		with(reading, "'effect'", "'when': 'argument.id > 0', 'effect'"):                            "1 Policy/reading when",
		with(reading, "'corp'", "'missing'"):                                                        "1 Policy/reading subject.provider",
		with(reading, "'tickets'", "'missing'"):                                                     "1 Policy/reading target.server",
		with(reading, "'groups': ['responders']", "'claims': {'rank': '*'}"):                        "1 Policy/reading subject.claims",
		with(toAgent, "'ops'", "'missing'"):                                                         "1 Policy/reading target.bridge",
		with(toAgent, "'get_*'", "'incident', 'tri*', 'incidnet'"):                                  "1 Policy/reading target.names[2]",
		with(toAgent, "'get_*'", "'tri*', 'ops/*'"):                                                 "1 Policy/reading target.names[1]",
		with(toAgent, "'allow'", "'deny'", "'bridge': 'ops',", "", "'get_*'", "'Incident'"):         "1 Policy/reading target.names[0]",
		with(reading, "'reading'", "'fine'"):                                                        "1 Policy/fine name",
		with(corp, "'groupsClaim': 'groups',", ""):                                                  "-1 Policy/reading subject.groups,0 Policy/fine subject.groups",
		with(corp, "'corp'", "'twin', 'jwksUrl': 'https://keys.example.com'"):                       "1 IdentityProvider/twin jwksUrl",
		with(corp, "'corp'", "'corp', 'jwks': {'keys': []}"):                                        "1 IdentityProvider/corp jwks",
		with(corp, "'corp'", "'corp', 'requiredActor': {'provider': 'missing', 'subjects': ['*']}"): "1 IdentityProvider/corp requiredActor.provider",
	} {
		_, err := h.tryApply(with(reading, "'reading'", "'fine'"), text)
		if got := strings.Join(slices.Sorted(slices.Values(problems(err))), ","); got != want || connect.CodeOf(err) != connect.CodeInvalidArgument {
			t.Errorf("%s\ngot %q (%v), want %q", text, got, err, want)
		}
	}
	if h.version() != version {
		t.Error("a refused apply advanced the version")
	}
}

func TestResourcesCanBeCheckedWithNoController(t *testing.T) {
	if checked, err := catalog.Check(parse(corp, withSecret, with(reading, "'effect'", "'version': 7, 'effect'"))); err != nil || len(checked) != 4 {
		t.Errorf("got %v, %v", checked, err)
	}
	if _, err := catalog.Check(parse(corp, reading)); err == nil || !strings.Contains(err.Error(), "target.server") {
		t.Errorf("a reference to nothing gave %v", err)
	}
}

func actions(response *waybillv1.ApplyResourcesResponse) string {
	text := fmt.Sprint(response.GetVersion())
	for _, difference := range response.GetDifferences() {
		text += " " + difference.GetRef().GetName() + ":" + difference.GetAction()
	}
	return text
}

func TestApplyReportsDifferencesAndKeepsEveryVersion(t *testing.T) {
	t.Parallel()
	h := start(t)
	host, changed := `{'bridge': {'name': 'ops', 'gateway': 'default', 'agentHost': 'https://agents.internal'}}`, with(reading, "get_*", "list_*")
	for _, step := range []struct {
		request *waybillv1.ApplyResourcesRequest
		want    string
	}{
		{&waybillv1.ApplyResourcesRequest{Resources: parse(reading, corp, tickets, host)}, "2 reading:created corp:created tickets:created ops:created"},
		{
			&waybillv1.ApplyResourcesRequest{Resources: parse(reading, with(host, ".internal", ".internal/"), `{'gateway': {'name': 'default', 'url': 'https://gateway.example.com/'}}`)},
			"2 reading:unchanged ops:unchanged default:unchanged",
		},
		{&waybillv1.ApplyResourcesRequest{Resources: parse(changed), DryRun: true}, "2 reading:updated"},
		{&waybillv1.ApplyResourcesRequest{Resources: parse(with(changed, "'effect'", "'version': 2, 'effect'"))}, "3 reading:updated"},
		{&waybillv1.ApplyResourcesRequest{Resources: parse(corp), Prune: true}, "4 corp:unchanged ops:deleted tickets:deleted reading:deleted"},
	} {
		response := must.Get(h.resources.ApplyResources(t.Context(), step.request))
		if first := response.GetDifferences()[0]; actions(response) != step.want || (first.GetBefore() != nil && first.GetAfter() != nil) != step.request.GetDryRun() {
			t.Errorf("got %v, want %q", response, step.want)
		}
	}
	h.restart()
	for version, want := range map[int64]string{0: "", 1: "", 2: "get_*", 3: "list_*", 4: "", 5: ""} {
		got, err := h.resources.GetResource(t.Context(), &waybillv1.GetResourceRequest{Kind: "Policy", Name: "reading", Version: version})
		if want == "" {
			h.wantCode(err, connect.CodeNotFound, "does not exist")
		} else if policy := got.GetResource().GetPolicy(); err != nil || policy.GetTarget().GetNames()[0] != want || policy.GetVersion() != version {
			t.Errorf("at version %d: %v, %v", version, policy, err)
		}
	}
	changes := must.Get(h.log.ListChanges(t.Context(), &waybillv1.ListChangesRequest{PageSize: 3}))
	rest := must.Get(h.log.ListChanges(t.Context(), &waybillv1.ListChangesRequest{PageToken: changes.GetNextPageToken()}))
	if last := changes.GetEntries()[0].GetChange(); last.GetAuthor() != "admin.token" || last.GetVersion() != 4 || len(last.GetResources()) != 3 || len(rest.GetEntries()) != 1 {
		t.Errorf("changes: %v, then %v", changes, rest)
	}
}

func TestWhatIsNeededOrHasMovedOnIsLeftAlone(t *testing.T) {
	t.Parallel()
	h := start(t)
	must.Get(h.secrets.SetSecret(t.Context(), &waybillv1.SetSecretRequest{Name: "key", Value: "one"}))
	version := h.apply(corp, withSecret, reading)
	remove := func(kind, name string, version int64) error {
		_, err := h.resources.DeleteResource(t.Context(), &waybillv1.DeleteResourceRequest{Kind: kind, Name: name, Version: version})
		return err
	}
	removeSecret := func() error {
		_, err := h.secrets.DeleteSecret(t.Context(), &waybillv1.DeleteSecretRequest{Name: "key"})
		return err
	}
	h.wantCode(remove("IdentityProvider", "corp", 0), connect.CodeFailedPrecondition, `Policy "reading": subject.provider`)
	h.wantCode(remove("Gateway", "default", 0), connect.CodeFailedPrecondition, "cannot be deleted")
	h.wantCode(remove("Policy", "reading", 1), connect.CodeAborted, "is at version 3")
	h.wantCode(remove("Policy", "missing", 0), connect.CodeNotFound, `Policy "missing"`)
	h.wantCode(remove("Polcy", "reading", 0), connect.CodeInvalidArgument, "the kinds are")
	h.wantCode(removeSecret(), connect.CodeFailedPrecondition, `McpServer "tickets"`)
	_, err := h.tryApply(with(reading, "'effect'", "'version': 1, 'effect'"))
	h.wantCode(err, connect.CodeAborted, "is at version 3")
	_, err = h.secrets.SetSecret(t.Context(), &waybillv1.SetSecretRequest{Name: "key", Value: "two\nlines"})
	h.wantCode(err, connect.CodeInvalidArgument, "value: must be one line")
	if listed := must.Get(h.secrets.ListSecrets(t.Context(), &waybillv1.ListSecretsRequest{})); h.version() != version || len(listed.GetSecrets()) != 1 {
		t.Errorf("version %d, secrets %v", h.version(), listed)
	}

	must.Do(errors.Join(remove("Policy", "reading", version), remove("McpServer", "tickets", 0), removeSecret()))
	h.wantCode(removeSecret(), connect.CodeNotFound, `Secret "key"`)
}

func TestEveryPageOfAListingShowsOneVersion(t *testing.T) {
	t.Parallel()
	h := start(t)
	h.apply(corp, ops, tickets, with(tickets, "'tickets'", "'wiki'"), reading)
	for kind, want := range map[string]string{"McpServer": "tickets wiki", "Bridge": "ops"} {
		var names []string
		for _, r := range must.Get(h.resources.ListResources(t.Context(), &waybillv1.ListResourcesRequest{Kind: kind})).GetResources() {
			names = append(names, resource.Ref(r).Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s: %q", kind, got)
		}
	}
	var names []string
	for request := (&waybillv1.ListResourcesRequest{PageSize: 2}); len(names) == 0 || request.GetPageToken() != ""; {
		page := must.Get(h.resources.ListResources(t.Context(), request))
		for _, r := range page.GetResources() {
			names = append(names, resource.Ref(r).Name)
		}
		request.PageToken = page.GetNextPageToken()
		must.Get(h.resources.ApplyResources(t.Context(), &waybillv1.ApplyResourcesRequest{Resources: parse(corp), Prune: true}))
	}
	if got := strings.Join(names, " "); got != "ops default corp tickets wiki reading" {
		t.Errorf("listed %q", got)
	}
	_, err := h.resources.ListResources(t.Context(), &waybillv1.ListResourcesRequest{PageToken: "?"})
	h.wantCode(err, connect.CodeInvalidArgument, "page token")
}
