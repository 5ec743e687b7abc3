package jsonrpc_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestParse(t *testing.T) {
	for _, c := range []struct{ body, id, problem string }{
		{`{"jsonrpc":"2.0","id":1.0e1,"method":"m"}`, `1.0e1`, ""},
		{`{"jsonrpc":"2.0","method":"m","params":{}}`, ``, ""},
		{`{"jsonrpc":"2.0","id":"\u0041","result":null}`, `"\u0041"`, ""},
		{`{"jsonrpc":"2.0","id":1,"result":{},"error":null}`, `1`, ""},
		{`{"jsonrpc":"2.0","id":null,"result":null,"error":{}}`, `null`, ""},
		{`[{"jsonrpc":"2.0","id":1,"method":"m"}]`, ``, "batches"},
		{`{"jsonrpc":"2.0","id":{},"method":"m"}`, ``, `"id"`},
		{`{"jsonrpc":"1.0","id":1,"method":"m"}`, `1`, `"2.0"`},
		{`{"jsonrpc":"2.0","id":1,"method":"m","METHOD":"n"}`, `1`, "another spelling"},
		{`{"jsonrpc":"2.0","id":1,"method":"m","result":{}}`, `1`, "exactly one"},
		{`{"jsonrpc":"2.0","id":1,"method":"","result":{}}`, `1`, "exactly one"},
		{`{"jsonrpc":"2.0","id":1,"result":{},"error":{}}`, `1`, "exactly one"},
		{`{"jsonrpc":"2.0","id":1}`, `1`, "exactly one"},
		{`7`, ``, "expected an object"},
	} {
		m, err := jsonrpc.Parse([]byte(c.body), receipt.MalformedRequest)
		if string(m.ID) != c.id || (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s: id %s, error %v; want %s, %q", c.body, m.ID, err, c.id, c.problem)
		}
	}
}

func TestReadBody(t *testing.T) {
	for _, c := range []struct {
		body, contentType, encoding string
		want                        receipt.Reason
	}{
		{"12345", "application/json", "", ""},
		{"12345", `Application/A2A+JSON; charset="UTF-8"`, "identity", ""},
		{"", "", "", ""},
		{"123456", "application/json", "", receipt.TooLarge},
		{"1", "application/json", "gzip", receipt.MalformedRequest},
		{"1", "application/json; charset=utf-16", "", receipt.MalformedRequest},
		{"1", "application/json; charset=utf-8; charset=utf-16", "", receipt.MalformedRequest},
		{"1", "application/x-www-form-urlencoded", "", receipt.MalformedRequest},
	} {
		for _, length := range []int64{int64(len(c.body)), -1} {
			r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(c.body))
			r.ContentLength = length
			r.Header.Set("Content-Type", c.contentType)
			r.Header.Set("Content-Encoding", c.encoding)
			body, err := jsonrpc.ReadBody(r, 5)
			if got := receipt.AsRefusal(err, "").Reason; got != c.want || c.want == "" && (err != nil || string(body) != c.body) {
				t.Errorf("%+v with length %d: got %q, %v", c, length, body, err)
			}
		}
	}
}

func TestErrorEchoesTheID(t *testing.T) {
	w := httptest.NewRecorder()
	jsonrpc.Error{ID: []byte("9007199254740993"), Code: jsonrpc.Code(receipt.DeniedByPolicy), Message: "a\n\"b\""}.WriteEvent(w)
	want := `data: {"jsonrpc":"2.0","id":9007199254740993,"error":{"code":-31403,"message":"a\n\"b\""}}` + "\n\n"
	if w.Body.String() != want {
		t.Errorf("got %s", w.Body)
	}
}

// deadlineWriter counts the bytes that are written with no deadline.
type deadlineWriter struct {
	*httptest.ResponseRecorder
	deadline  time.Time
	unbounded int
}

func (w *deadlineWriter) SetWriteDeadline(deadline time.Time) error {
	w.deadline = deadline
	return nil
}

func (w *deadlineWriter) Write(data []byte) (int, error) {
	if w.deadline.IsZero() {
		w.unbounded += len(data)
	}
	return w.ResponseRecorder.Write(data)
}

func TestALargeReplyIsWrittenUnderADeadline(t *testing.T) {
	w := &deadlineWriter{ResponseRecorder: httptest.NewRecorder()}
	failure := jsonrpc.Error{ID: []byte(strings.Repeat("7", 1<<20))}
	failure.Write(w, 200)
	if w.unbounded > 0 || w.Body.String() != string(failure.Encode()) {
		t.Errorf("wrote %d bytes, %d of them with no deadline", w.Body.Len(), w.unbounded)
	}
}
