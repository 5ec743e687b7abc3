package a2a_test

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

const taskEvent = `data: {"task":{"id":"t1","contextId":"c1"}}` + "\n\n"

// script opens a stream whose agent writes what the test sends it. left is closed
// when the gateway hangs up on the agent.
func (f *fixture) script() (opened *http.Response, write chan<- string, left <-chan struct{}) {
	texts, done := make(chan string), make(chan struct{})
	f.agent.answerWith(func(w http.ResponseWriter, r *http.Request) {
		defer close(done)
		w.Header().Set("Content-Type", "text/event-stream")
		for more := true; more; {
			_ = http.NewResponseController(w).Flush()
			var text string
			select {
			case text, more = <-texts:
				_, _ = io.WriteString(w, text)
			case <-r.Context().Done():
				return
			}
		}
	})
	return f.open("POST", "/message:stream", message("hi", "")), texts, done
}

func TestEachEventArrivesBeforeTheNextIsSent(t *testing.T) {
	f := setUp(t)
	opened, write, left := f.script()
	for _, event := range []string{"id: 0\nretry: 500\ndata: \n\n", "data: \ndata: \n\n", ": still here\n\n", taskEvent} {
		write <- event
		got := make([]byte, len(event))
		if _, err := io.ReadFull(opened.Body, got); err != nil || string(got) != event {
			t.Fatalf("got %q, %v; want %q", got, err, event)
		}
	}
	id := opened.Header.Get(receipt.IDHeader)
	if got := f.Decision(id); got.GetStatus() != receipt.StatusOpen || got.GetResult().GetTaskId() != "t1" {
		t.Errorf("the caller saw the task before the log did: %v", got)
	}

	_ = opened.Body.Close()
	<-left
	if result := f.Result(id); result.GetStatus() != receipt.StatusInterrupted || result.GetReason() != string(receipt.CallerLeft) {
		t.Errorf("the result is %v", result)
	}
}

func TestABrokenStreamEndsInAnError(t *testing.T) {
	f := setUp(t, rig.Options{Replica: dataplane.Config{MaxBodyBytes: 1000}})
	for ending, want := range map[string]string{
		"data: {\"task\":\n\n":                             "upstream_invalid",
		"data: {\"task\":{\"id\":\"a\",\"ID\":\"b\"}}\n\n": "upstream_invalid",
		"data: \"" + strings.Repeat("x", 1000) + "\"\n\n":  "limit of 1000 bytes",
		"data: {}": "upstream_lost",
	} {
		opened, write, _ := f.script()
		write <- taskEvent + ending
		close(write)
		f.wantText(string(must.Get(io.ReadAll(opened.Body))), taskEvent+"event: error\n", want)
	}
}

func TestANewIDIsHeldUntilItIsRecorded(t *testing.T) {
	f := setUp(t, rig.Options{Replica: dataplane.Config{Heartbeat: time.Millisecond, Wait: rig.Patience}})
	opened, write, _ := f.script()
	f.StopController()
	write <- ": next\n\n" + taskEvent
	lines := bufio.NewScanner(opened.Body)
	skipTo := func(prefix string) {
		for lines.Scan() {
			if strings.HasPrefix(lines.Text(), prefix) {
				return
			}
		}
	}
	skipTo(": next")
	// Heartbeats go on while the event is held.
	for range 50 {
		lines.Scan()
		f.wantNoText(lines.Text(), "data")
	}
	f.StartController()
	skipTo("data")
	f.wantText(lines.Text(), `"t1"`)
	f.agent.answerWith(reply(200, "application/json", `{"id":"t1"}`))
	f.do("GET", "/tasks/t1", "")
	f.wantReceipt("GetTask", receipt.Allowed)
}

func TestASlowReaderHoldsTheAgentBack(t *testing.T) {
	f := setUp(t)
	event := `data: {"artifactUpdate":{"artifact":{"name":"` + strings.Repeat("x", 64<<10) + `"}}}` + "\n\n"
	const events = 2048
	var written atomic.Int64
	stalled := make(chan struct{})
	f.agent.answerWith(func(w http.ResponseWriter, _ *http.Request) {
		defer close(stalled)
		w.Header().Set("Content-Type", "text/event-stream")
		for err := error(nil); err == nil && written.Add(1) < events; {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second))
			_, err = io.WriteString(w, event)
		}
	})
	f.open("POST", "/message:stream", message("hi", ""))
	if <-stalled; written.Load() == events {
		t.Error("the gateway took 128 MiB that its caller had not read")
	}
}

func TestAStreamLastsAsLongAsItsReach(t *testing.T) {
	inEveryDialect(t, func(f *fixture, dialect string) {
		client := f.client(dialect, f.token)
		kept := f.pull(client.SendStreamingMessage(f.ctx, say("wait")))
		id := f.until(kept, sdk.TaskStateWorking).TaskInfo().TaskID
		f.bridge(`agents: [{name: unrelated}]`)
		f.Advance(20 * time.Minute)
		client = f.client(dialect, f.PersonToken("dana", "responders"))
		must.Get(client.CancelTask(f.ctx, &sdk.CancelTaskRequest{ID: id}))
		f.until(kept, sdk.TaskStateCanceled)

		cut := f.pull(client.SendStreamingMessage(f.ctx, say("wait")))
		id = f.until(cut, sdk.TaskStateWorking).TaskInfo().TaskID
		opened := f.LastReceipt().GetId()
		f.Delete("Policy", "responders")
		if _, err, _ := cut(); !errors.Is(err, sdk.ErrUnauthorized) || !strings.Contains(err.Error(), "no_matching_policy") {
			f.t.Errorf("the stream ended with %v", err)
		}
		if result := f.Result(opened); result.GetStatus() != receipt.StatusInterrupted {
			f.t.Errorf("the result is %v", result)
		}

		f.Apply(allowPolicy, "")
		again := f.pull(client.SubscribeToTask(f.ctx, &sdk.SubscribeToTaskRequest{ID: id}))
		f.until(again, sdk.TaskStateWorking)
		f.RestartReplicas()
		if _, err, _ := again(); err == nil || !strings.Contains(err.Error(), "subscribe again") {
			f.t.Errorf("at shutdown the stream ended with %v", err)
		}
	})
}

func TestHeartbeatsSuitRealClients(t *testing.T) {
	f := setUp(t, rig.Options{Replica: dataplane.Config{Heartbeat: time.Millisecond}})
	for dialect := range dialects {
		client := f.client(dialect, f.token)
		stream := f.pull(client.SendStreamingMessage(f.ctx, say("wait")))
		must.Get(client.CancelTask(f.ctx, &sdk.CancelTaskRequest{ID: f.until(stream, sdk.TaskStateWorking).TaskInfo().TaskID}))
		f.until(stream, sdk.TaskStateCanceled)
	}
	opened, _, _ := f.script()
	if line, err := bufio.NewReader(opened.Body).ReadString('\n'); line != ": keep-alive\n" {
		t.Errorf("got %q, %v", line, err)
	}
}
