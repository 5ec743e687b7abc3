package a2a_test

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"github.com/waybill-gateway/waybill/dataplane/a2a"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

func stateOf(event sdk.Event) sdk.TaskState {
	switch event := event.(type) {
	case *sdk.Task:
		return event.Status.State
	case *sdk.TaskStatusUpdateEvent:
		return event.Status.State
	default:
		return ""
	}
}

// until reads a stream up to an event in that state.
func (f *fixture) until(next func() (sdk.Event, error, bool), state sdk.TaskState) sdk.Event {
	f.t.Helper()
	for {
		event, err, more := next()
		if err != nil || !more {
			f.t.Fatalf("the stream ended before %s: %v", state, err)
		}
		if stateOf(event) == state {
			return event
		}
	}
}

func (f *fixture) pull(events iter.Seq2[sdk.Event, error]) func() (sdk.Event, error, bool) {
	next, stop := iter.Pull2(events)
	f.t.Cleanup(stop)
	return next
}

func firstError(events iter.Seq2[sdk.Event, error]) error {
	for _, err := range events {
		if err != nil {
			return err
		}
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

func TestATasksWholeLife(t *testing.T) {
	inEveryDialect(t, func(f *fixture, dialect string) {
		t, client := f.t, f.client(dialect, f.token)
		request := say("hello")
		task := f.send(client, request)
		if task.Status.State != sdk.TaskStateCompleted || task.Artifacts[0].Parts[0].Text() != "hello" {
			t.Fatalf("got %s", asJSON(task))
		}
		sent, upstream := f.wantReceipt("SendMessage", receipt.Allowed), f.agent.lastCall()
		if dialect == "1.0 gRPC" {
			upstream.body = upstream.body[5:]
		}
		if sent.GetMessageId() != request.Message.ID || sent.GetDispatchDigest() != receipt.Digest(upstream.body) ||
			sent.GetDispatch().GetPath() != upstream.URL.Path || sent.GetDispatch().GetAudience() != f.agent.URL+"/echo" ||
			upstream.Header.Get(receipt.IDHeader) != sent.GetId() || upstream.Header.Get(receipt.ProofHeader) == "" {
			t.Errorf("the receipt %v is not that of %s %s", sent, upstream.URL, upstream.body)
		}
		if result := f.Result(sent.GetId()); result.GetStatus() != receipt.StatusOK || result.GetTaskId() != string(task.ID) || result.GetTaskState() != "completed" {
			t.Errorf("the result is %v", result)
		}
		if tenant := f.agent.lastExecution().Tenant; (tenant == "t1") != strings.HasPrefix(dialect, "1.0") {
			t.Errorf("the agent saw the tenant %q", tenant)
		}

		asked := f.send(client, say("ask", func(m *sdk.Message) { m.ContextID = task.ContextID }))
		f.RestartReplicas()
		if got := must.Get(client.GetTask(f.ctx, &sdk.GetTaskRequest{ID: task.ID})); got.ID != task.ID {
			t.Errorf("got %s", asJSON(got))
		}
		if r := f.wantReceipt("GetTask", receipt.Allowed); r.GetTaskId() != string(task.ID) || r.GetBasis() != receipt.BasisReach {
			t.Errorf("the receipt is %v", r)
		}
		followUp := say("yes", func(m *sdk.Message) { m.TaskID, m.ReferenceTasks = asked.ID, []sdk.TaskID{task.ID} })
		if got := f.send(client, followUp); got.ID != asked.ID || got.Status.State != sdk.TaskStateCompleted {
			t.Errorf("got %s", asJSON(got))
		}

		stream := f.pull(client.SendStreamingMessage(f.ctx, say("wait")))
		id := f.until(stream, sdk.TaskStateWorking).TaskInfo().TaskID
		streamed := f.wantReceipt("SendStreamingMessage", receipt.Allowed)
		again := f.pull(client.SubscribeToTask(f.ctx, &sdk.SubscribeToTaskRequest{ID: id}))
		f.until(again, sdk.TaskStateWorking)
		f.wantReceipt("SubscribeToTask", receipt.Allowed)
		if got := must.Get(client.CancelTask(f.ctx, &sdk.CancelTaskRequest{ID: id})); got.Status.State != sdk.TaskStateCanceled {
			t.Errorf("got %s", asJSON(got))
		}
		f.wantReceipt("CancelTask", receipt.Allowed)
		f.until(stream, sdk.TaskStateCanceled)
		f.until(again, sdk.TaskStateCanceled)
		if _, err, more := stream(); more {
			t.Errorf("the stream goes on: %v", err)
		}
		if result := f.Result(streamed.GetId()); result.GetStatus() != receipt.StatusOK || result.GetTaskState() != "canceled" {
			t.Errorf("the stream's result is %v", result)
		}

		if _, err := client.CancelTask(f.ctx, &sdk.CancelTaskRequest{ID: task.ID}); err == nil || !strings.Contains(err.Error(), "cancel") {
			t.Errorf("the agent's own error became %v", err)
		}
		if result := f.Result(f.LastReceipt().GetId()); result.GetStatus() != receipt.StatusError || result.GetErrorCode() == 0 {
			t.Errorf("the error's result is %v", result)
		}

		extended := asJSON(must.Get(client.GetExtendedAgentCard(f.ctx, &sdk.GetExtendedAgentCardRequest{})))
		f.wantReceipt("GetExtendedAgentCard", receipt.Allowed)
		f.wantText(extended, `"extended"`, f.base)
		f.wantNoText(extended, "agent.invalid", `"upstream"`)
	})
}

func TestADenialIsReadable(t *testing.T) {
	inEveryDialect(t, func(f *fixture, dialect string) {
		outsider := f.client(dialect, f.PersonToken("omar"))
		fetches := f.agent.fetches()
		for operation, call := range map[string]func() error{
			"SendMessage":          func() error { return errorOf(outsider.SendMessage(f.ctx, say("hello"))) },
			"SendStreamingMessage": func() error { return firstError(outsider.SendStreamingMessage(f.ctx, say("hello"))) },
		} {
			err := call()
			if !errors.Is(err, sdk.ErrUnauthorized) {
				f.t.Fatalf("%s gave %v", operation, err)
			}
			f.wantText(err.Error(), "no_matching_policy", f.wantReceipt(operation, receipt.NoMatchingPolicy).GetId())
		}
		if len(f.agent.seen()) > 0 || f.agent.fetches() != fetches {
			f.t.Error("a denied call caused a request to the agent")
		}
		// The JSON-RPC client keeps only the status line of a 401.
		if _, err := f.client(dialect, "nonsense").SendMessage(f.ctx, say("hello")); !errors.Is(err, sdk.ErrUnauthenticated) && !strings.Contains(fmt.Sprint(err), "401") {
			f.t.Errorf("a bad token gave %v", err)
		}
	})
}

func TestAnothersTaskIsAMissingOne(t *testing.T) {
	inEveryDialect(t, func(f *fixture, dialect string) {
		task := f.send(f.client(dialect, f.token), say("ask"))
		f.RestartReplicas()
		calls := len(f.agent.seen())
		// The same person through an agent is another owner too.
		for _, token := range []string{f.PersonToken("eli", "responders"), f.Token(f.PersonJWT("dana", "responders"), f.AgentJWT("triage"))} {
			other := f.client(dialect, token)
			attempts := func(id sdk.TaskID) []error {
				return []error{
					errorOf(other.GetTask(f.ctx, &sdk.GetTaskRequest{ID: id})),
					errorOf(other.CancelTask(f.ctx, &sdk.CancelTaskRequest{ID: id})),
					firstError(other.SubscribeToTask(f.ctx, &sdk.SubscribeToTaskRequest{ID: id})),
					errorOf(other.SendMessage(f.ctx, say("hi", func(m *sdk.Message) { m.TaskID = id }))),
					errorOf(other.CreateTaskPushConfig(f.ctx, &sdk.PushConfig{TaskID: id, URL: "https://hooks.example.com/team/a"})),
					errorOf(other.GetTaskPushConfig(f.ctx, &sdk.GetTaskPushConfigRequest{TaskID: id, ID: "c"})),
					errorOf(other.ListTaskPushConfigs(f.ctx, &sdk.ListTaskPushConfigRequest{TaskID: id})),
					other.DeleteTaskPushConfig(f.ctx, &sdk.DeleteTaskPushConfigRequest{TaskID: id, ID: "c"}),
				}
			}
			wording := func(err error, id sdk.TaskID) string {
				text, _, _ := strings.Cut(strings.ReplaceAll(fmt.Sprint(err), string(id), "ID"), "(receipt")
				return text
			}
			missing := attempts("no-such-task")
			for i, err := range attempts(task.ID) {
				if !errors.Is(err, sdk.ErrTaskNotFound) || wording(err, task.ID) != wording(missing[i], "no-such-task") {
					f.t.Errorf("attempt %d gave %v, and %v for a missing task", i, err, missing[i])
				}
			}
			f.wantReceipt("DeleteTaskPushNotificationConfig", receipt.NotOwner)
			if _, err := other.SendMessage(f.ctx, say("hi", func(m *sdk.Message) { m.ContextID = task.ContextID })); err == nil {
				f.t.Error("another's context was joined")
			}
			f.wantReceipt("SendMessage", receipt.NotOwner)
		}
		if len(f.agent.seen()) != calls {
			f.t.Error("a refused call reached the agent")
		}

		invent := func(m *sdk.Message) { m.ContextID = "invented" }
		f.send(f.client(dialect, f.token), say("hi", invent))
		_, _ = f.client(dialect, f.PersonToken("eli", "responders")).SendMessage(f.ctx, say("hi", invent))
		f.wantReceipt("SendMessage", receipt.NotOwner)
	})
}

func TestCallsThatShareALookUpEachGetTheirOwnAnswer(t *testing.T) {
	f := setUp(t)
	dana, eli := f.client("1.0 JSON-RPC", f.token), f.client("1.0 JSON-RPC", f.PersonToken("eli", "responders"))
	owners := map[*a2aclient.Client]*sdk.Task{dana: f.send(dana, say("ask")), eli: f.send(eli, say("ask"))}
	var calls sync.WaitGroup
	for range 40 {
		for caller := range owners {
			for owner, task := range owners {
				calls.Go(func() {
					_, err := caller.GetTask(f.ctx, &sdk.GetTaskRequest{ID: task.ID})
					if (caller == owner) != (err == nil) || err != nil && !errors.Is(err, sdk.ErrTaskNotFound) {
						t.Errorf("asking for a task that is one's own (%v) gave %v", caller == owner, err)
					}
				})
			}
		}
	}
	calls.Wait()
}

func TestListShowsOnlyTheCallersOwn(t *testing.T) {
	inEveryDialect(t, func(f *fixture, dialect string) {
		if dialect == "0.3 JSON-RPC" {
			f.wantText(f.do("POST", "", rpc("tasks/list", "{}"), "A2A-Version", "").text, "-32601")
			return
		}
		f.agent.declare(f.delegation("echo"))
		dana, eli := f.client(dialect, f.token), f.client(dialect, f.PersonToken("eli", "responders"))
		var want []sdk.TaskID
		var others *sdk.Task
		for range 3 {
			want = slices.Insert(want, 0, f.send(dana, say("mine")).ID)
			others = f.send(eli, say("theirs"))
			// Enough from around the gateway that the agent needs two pages.
			for range 40 {
				must.Get(f.agent.core.SendMessage(f.ctx, say("theirs")))
			}
		}

		var got []sdk.TaskID
		request := &sdk.ListTasksRequest{PageSize: 2}
		for _, size := range []int{2, 1} {
			page := must.Get(dana.ListTasks(f.ctx, request))
			for _, task := range page.Tasks {
				got = append(got, task.ID)
			}
			// The 0.3 client drops the total.
			if len(page.Tasks) != size || page.TotalSize != 3 && dialect != "0.3 HTTP+JSON" || (page.NextPageToken == "") != (size == 1) {
				f.t.Fatalf("got %s", asJSON(page))
			}
			f.wantNoText(asJSON(page), "theirs", "subject_token")
			request.PageToken = page.NextPageToken
		}
		if !slices.Equal(got, want) {
			f.t.Errorf("got %v, want %v", got, want)
		}
		f.wantReceipt("ListTasks", receipt.Allowed)

		if page := must.Get(dana.ListTasks(f.ctx, &sdk.ListTasksRequest{ContextID: others.ContextID})); len(page.Tasks) != 0 || page.TotalSize != 0 {
			f.t.Errorf("another's context lists %s", asJSON(page))
		}
		f.wantReceipt("ListTasks", receipt.NotOwner)
		if page := must.Get(eli.ListTasks(f.ctx, &sdk.ListTasksRequest{ContextID: others.ContextID})); len(page.Tasks) != 1 {
			f.t.Errorf("one's own context lists %s", asJSON(page))
		}
		for _, bad := range []*sdk.ListTasksRequest{{PageToken: "from-the-agent"}, {PageSize: 101}} {
			if _, err := dana.ListTasks(f.ctx, bad); !errors.Is(err, sdk.ErrInvalidParams) {
				f.t.Errorf("%+v gave %v", bad, err)
			}
		}
	})
}

func TestPushConfigs(t *testing.T) {
	inEveryDialect(t, func(f *fixture, dialect string) {
		t, client := f.t, f.client(dialect, f.token)
		id := f.send(client, say("ask")).ID
		webhook := func(address string) *sdk.PushConfig {
			return &sdk.PushConfig{TaskID: id, ID: "c1", URL: address, Token: "secret-1", Auth: &sdk.PushAuthInfo{Scheme: "Bearer", Credentials: "secret-2"}}
		}
		inline := func(address string) error {
			request := say("hello")
			request.Config = &sdk.SendMessageConfig{PushConfig: &sdk.PushConfig{URL: address}}
			return errorOf(client.SendMessage(f.ctx, request))
		}

		const listed = "https://hooks.example.com/team/a?key=1"
		created := must.Get(client.CreateTaskPushConfig(f.ctx, webhook(listed)))
		f.wantText(string(f.agent.lastCall().body), "secret-1", "secret-2")
		f.wantReceipt("CreateTaskPushNotificationConfig", receipt.Allowed)
		for _, shown := range []any{
			created,
			must.Get(client.GetTaskPushConfig(f.ctx, &sdk.GetTaskPushConfigRequest{TaskID: id, ID: "c1"})),
			must.Get(client.ListTaskPushConfigs(f.ctx, &sdk.ListTaskPushConfigRequest{TaskID: id})),
		} {
			f.wantText(asJSON(shown), listed, "Bearer")
			f.wantNoText(asJSON(shown), "secret")
		}
		if err := errors.Join(client.DeleteTaskPushConfig(f.ctx, &sdk.DeleteTaskPushConfigRequest{TaskID: id, ID: "c1"}), inline(listed)); err != nil {
			t.Error(err)
		}

		calls := len(f.agent.seen())
		for _, address := range []string{
			"https://elsewhere.example.com/team/a", "https://hooks.example.com/other", "https://hooks.example.com/team/../other",
			"https://hooks.example.com/team/%2e%2e/other", `https://hooks.example.com/team/..\other`, "https://hooks.example.com/team/..;/other",
		} {
			for _, err := range []error{errorOf(client.CreateTaskPushConfig(f.ctx, webhook(address))), inline(address)} {
				if !errors.Is(err, sdk.ErrUnauthorized) {
					t.Errorf("%s gave %v", address, err)
				}
			}
			f.wantReceipt("SendMessage", receipt.WebhookNotAllowed)
		}
		f.bridge("")
		if err := inline(listed); !errors.Is(err, sdk.ErrPushNotificationNotSupported) || len(f.agent.seen()) != calls {
			t.Errorf("with no pushUrls, got %v", err)
		}
		if _, err := client.GetTaskPushConfig(f.ctx, &sdk.GetTaskPushConfigRequest{TaskID: "missing", ID: "c1"}); !errors.Is(err, sdk.ErrPushNotificationNotSupported) {
			t.Errorf("with no pushUrls, a missing task gave %v", err)
		}
		f.wantReceipt("GetTaskPushNotificationConfig", receipt.WebhookNotAllowed)
		if !client.Card().Capabilities.PushNotifications || f.client(dialect, f.token).Card().Capabilities.PushNotifications {
			t.Error("the card's capability does not follow pushUrls")
		}
	})
}

func TestDelegation(t *testing.T) {
	inEveryDialect(t, func(f *fixture, dialect string) {
		t, client := f.t, f.client(dialect, f.token)
		planted := func(m *sdk.Message) { m.Metadata = map[string]any{"subject_token": "planted", "keep": "this"} }
		f.send(client, say("hello", planted))
		if got := asJSON(f.agent.lastExecution().Message.Metadata); got != `{"keep":"this"}` {
			t.Errorf("an agent without the extension got %s", got)
		}

		f.agent.declare(f.delegation("echo"))
		f.bridge(`agents: [{name: echo, actorIdentity: {iss: %q, sub: echo}}]`, f.Agents.URL())
		f.ctx = a2aclient.AttachServiceParams(f.ctx, a2aclient.ServiceParams{"A2A-Extensions": {"https://example.com/ext"}})
		task := f.send(client, say("hello", planted))
		sent, execution := f.LastReceipt(), f.agent.lastExecution()
		if asked, _ := execution.ServiceParams.Get("A2A-Extensions"); !slices.Equal(asked, []string{"https://example.com/ext", a2a.DelegationExtension}) {
			t.Errorf("the agent was asked for %q", asked)
		}
		subjectToken, _ := execution.Message.Metadata["subject_token"].(string)
		f.send(f.client(dialect, f.Token(subjectToken, f.AgentJWT("echo"))), say("onward"))
		if next := f.LastReceipt(); next.GetParentId() != sent.GetId() || next.GetSubject().GetSubject() != "dana" || next.GetActor().GetSubject() != "echo" {
			t.Errorf("the next hop's receipt is %v", next)
		}

		echoes := []any{task, must.Get(client.GetTask(f.ctx, &sdk.GetTaskRequest{ID: task.ID}))}
		for event, err := range client.SendStreamingMessage(f.ctx, say("hello", planted)) {
			echoes = append(echoes, must.Get(event, err))
		}
		for _, echo := range echoes {
			f.wantText(asJSON(echo), `{"keep":"this"}`)
			f.wantNoText(asJSON(echo), "subject_token")
		}

		f.bridge(`agents: [{name: echo, actorIdentity: {iss: %q, sub: another}}]`, f.Agents.URL())
		calls := len(f.agent.seen())
		if _, err := client.SendMessage(f.ctx, say("hello")); err == nil || len(f.agent.seen()) != calls {
			t.Errorf("a card that disagrees with the pin gave %v", err)
		}
		f.wantReceipt("SendMessage", receipt.CardMismatch)
	})
}

func TestFactsMeanTheSameEverywhere(t *testing.T) {
	inEveryDialect(t, func(f *fixture, dialect string) {
		f.bridge(`agents: [{name: echo, facts: {skill: %q, action: %q, resource: %q}}]`,
			`message.metadata.skill`,
			`[message.role, message.messageId, message.contextId, message.taskId, message.text, message.extensions[0], metadata.via, string(size(message.metadata))] == ['user', 'm1', 'c1', '', 'a\nb', 'urn:x', 'chat', '1'] ? 'same' : 'different'`,
			`'incident/' + string(message.data[0].id)`)
		f.Apply(allowPolicy, `skills: [read], resources: ["incident/4711"]`)
		client := f.client(dialect, f.token)
		ask := func(skill string) error {
			return errorOf(client.SendMessage(f.ctx, &sdk.SendMessageRequest{Metadata: map[string]any{"via": "chat"}, Message: &sdk.Message{
				ID: "m1", ContextID: "c1", Role: sdk.MessageRoleUser, Extensions: []string{"urn:x"},
				Metadata: map[string]any{"skill": skill, "subject_token": "planted"},
				Parts:    sdk.ContentParts{sdk.NewTextPart("a"), sdk.NewDataPart(map[string]any{"id": 4711}), sdk.NewTextPart("b")},
			}}))
		}
		err := ask("read")
		if r := f.wantReceipt("SendMessage", receipt.Allowed); err != nil || r.GetSkill() != "read" || r.GetAction() != "same" || r.GetResource() != "incident/4711" {
			f.t.Errorf("got %v and the receipt %v", err, r)
		}
		if err := ask("close"); !errors.Is(err, sdk.ErrUnauthorized) {
			f.t.Errorf("another skill gave %v", err)
		}
	})
}
