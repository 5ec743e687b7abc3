package http1_test

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/http1"
	"github.com/waybill-gateway/waybill/internal/socket"
)

var quiet = slog.New(slog.DiscardHandler)

func dial(t *testing.T, address net.Addr) *net.TCPConn {
	caller, err := net.Dial("tcp", address.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { caller.Close() })
	_ = caller.SetDeadline(time.Now().Add(30 * time.Second))
	return caller.(*net.TCPConn)
}

// connect returns both ends of a connection that handler is served on.
func connect(t *testing.T, handler http.HandlerFunc) (*net.TCPConn, *http1.Conn) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer port.Close()
	caller := dial(t, port.Addr())
	accepted, err := port.Accept()
	if err != nil {
		t.Fatal(err)
	}
	conn := http1.NewConn(t.Context(), socket.Wrap(accepted.(*net.TCPConn)), handler, quiet)
	go conn.Serve()
	return caller, conn
}

func byPath(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/unread":
		w.WriteHeader(http.StatusUnauthorized)
	case "/empty":
		w.WriteHeader(http.StatusNoContent)
	case "/short":
		w.Header().Set("Content-Length", "9")
		_, _ = io.WriteString(w, "abc")
	case "/header":
		w.Header().Set("Echo", "a\r\nInjected: b")
	case "/panic":
		_, _ = io.WriteString(w, "begun")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	default:
		body, err := io.ReadAll(r.Body)
		if r.URL.Path == "/slow" {
			time.Sleep(120 * time.Millisecond) // Long enough to be watched.
		}
		fmt.Fprintf(w, "%s %s %s %d %.9s %v %v", r.Method, r.Host, r.RequestURI, len(body), body, err != nil, r.Context().Err())
	}
}

// converse sends bytes and then a last request, and describes each answer.
func converse(caller net.Conn, sent string) (answers []string) {
	go fmt.Fprint(caller, sent, "GET /last HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n")
	in := bufio.NewReader(caller)
	for method, _, _ := strings.Cut(sent, " "); ; method = http.MethodGet {
		response, err := http.ReadResponse(in, &http.Request{Method: method})
		if err != nil {
			return answers
		}
		if response.StatusCode >= 400 {
			response.StatusCode = 400 // Both refuse; how they word it may differ.
		}
		body, err := io.ReadAll(response.Body)
		if response.StatusCode == 400 {
			body = nil
		}
		answers = append(answers, fmt.Sprintf("%d %q %v %q", response.StatusCode, body, err != nil, response.Header.Get("Injected")))
	}
}

func TestEveryConversationGoesAsItDoesWithNetHTTP(t *testing.T) {
	reference := httptest.NewUnstartedServer(http.HandlerFunc(byPath))
	reference.Config.MaxHeaderBytes = http1.MaxHeaderBytes
	reference.Start()
	defer reference.Close()

	post := func(path, headers, body string) string {
		return "POST " + path + " HTTP/1.1\r\nHost: h\r\n" + headers + "\r\n" + body
	}
	const inner = "GET /inner HTTP/1.1\r\nHost: h\r\n\r\n"
	sized := func(path, body string) string {
		return post(path, fmt.Sprintf("Content-Length: %d\r\n", len(body)), body)
	}
	for name, sent := range map[string]string{
		"plain":                    sized("/", "hello"),
		"large":                    sized("/", strings.Repeat("x", 3<<20)),
		"pipelined":                sized("/a", "one") + sized("/b", "two"),
		"pipelined behind a watch": sized("/slow", "one") + sized("/slow", "two"),
		"an empty line after":      sized("/", "hello") + "\r\n",
		"chunked":                  post("/", "Transfer-Encoding: chunked\r\n", "2\r\nhe\r\n3\r\nllo\r\n0\r\nA: b\r\n\r\n"),
		"bad chunk":                post("/", "Transfer-Encoding: chunked\r\n", "zz\r\n"+inner),
		"chunked and a length":     post("/", "Content-Length: 3\r\nTransfer-Encoding: chunked\r\n", "0\r\n\r\n"),
		"two lengths":              post("/", "Content-Length: 0\r\nContent-Length: 5\r\n", "hello"),
		"another encoding":         post("/", "Transfer-Encoding: gzip\r\n", inner),
		"a space in a name":        post("/", "Content-Length : 33\r\n", inner),
		"a control character":      post("/", "A: b\x00c\r\n", ""),
		"two hosts":                post("/", "Host: other\r\n", ""),
		"no host":                  "GET / HTTP/1.1\r\n\r\n",
		"a bad host":               "GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
		"huge headers":             post("/", "A: "+strings.Repeat("x", 2*http1.MaxHeaderBytes)+"\r\n", ""),
		"not HTTP":                 "hello\r\n\r\n",
		"another version":          "GET / HTTP/3.0\r\nHost: h\r\n\r\n",
		"1.0":                      "GET / HTTP/1.0\r\n\r\n",
		"HEAD":                     "HEAD / HTTP/1.1\r\nHost: h\r\n\r\n",
		"close":                    post("/", "Connection: close\r\n", ""),
		"continue":                 post("/", "Expect: 100-continue\r\nContent-Length: 5\r\n", "hello"),
		"refused before continue":  post("/unread", "Expect: 100-continue\r\nContent-Length: 5\r\n", "hello"),
		"an unread request inside": sized("/unread", inner),
		"a large unread body":      sized("/unread", strings.Repeat(inner, 10000)),
		"no content":               sized("/empty", ""),
		"a short answer":           sized("/short", ""),
		"a line break in a header": sized("/header", ""),
		"a panic":                  sized("/panic", ""),
	} {
		caller, _ := connect(t, byPath)
		got, want := converse(caller, sent), converse(dial(t, reference.Listener.Addr()), sent)
		if len(got) == 0 || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestAStreamIsFlushedAndEndsWhenItsCallerLeaves(t *testing.T) {
	ended := make(chan struct{})
	caller, _ := connect(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "event\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		close(ended)
	})
	_, _ = io.WriteString(caller, "GET / HTTP/1.1\r\nHost: h\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(caller), nil)
	if err != nil {
		t.Fatal(err)
	}
	if event, err := bufio.NewReader(response.Body).ReadString('\n'); event != "event\n" {
		t.Fatal(event, err)
	}
	caller.Close()
	<-ended
}

func TestDrainLetsARequestFinishAndClosesAnIdleConnection(t *testing.T) {
	begun, drained := make(chan struct{}), make(chan struct{})
	busy, conn := connect(t, func(w http.ResponseWriter, _ *http.Request) {
		close(begun)
		<-drained
		_, _ = io.WriteString(w, "done")
	})
	go func() {
		<-begun
		conn.Drain()
		close(drained)
	}()
	if answers := converse(busy, "GET / HTTP/1.1\r\nHost: h\r\n\r\n"); fmt.Sprint(answers) != `[200 "done" false ""]` {
		t.Errorf("got %s", answers)
	}

	idle, idleConn := connect(t, byPath)
	idleConn.Drain()
	if rest, err := io.ReadAll(idle); len(rest) > 0 || err != nil {
		t.Errorf("got %q, %v", rest, err)
	}
}
