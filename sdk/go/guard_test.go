package waybill_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/test/must"
)

type verified struct {
	ReceiptID      string
	Subject, Actor waybill.Identity
	Chain          []waybill.Identity
}

type vector struct {
	After, Status              int
	Method, Target, Body, Code string
	Headers                    map[string]string
	Verified                   *verified
}

func (v vector) request() *http.Request {
	r := httptest.NewRequest(v.Method, v.Target, strings.NewReader(v.Body))
	for name, value := range v.Headers {
		r.Header.Set(name, value)
	}
	return r
}

// vectors is also the gateway that serves their keys.
type vectors struct {
	Now                       time.Time
	Gateway, Audience, LogKey string
	MaxBodyBytes              int64
	ReplayCapacity            int
	JWKS                      json.RawMessage
	Cases                     []struct {
		Name            string
		KeysUnavailable bool
		Requests        []vector
	}

	down    bool
	fetches int
}

func loadVectors(t testing.TB) *vectors {
	text, err := os.ReadFile("../testdata/vectors.json")
	must.Succeed(t, err)
	v := new(vectors)
	must.Succeed(t, json.Unmarshal(text, v))
	return v
}

func (v *vectors) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch v.fetches++; {
	case v.down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/.well-known/jwks.json":
		_, _ = w.Write(v.JWKS)
	case r.URL.Path == "/.well-known/waybill-log-key":
		_, _ = w.WriteString(v.LogKey + "\n")
	}
	return w.Result(), nil
}

func (v *vectors) guard(t testing.TB, pinned string) *waybill.Guard {
	guard, err := waybill.NewGuard(waybill.GuardConfig{
		GatewayURL: v.Gateway, Audience: v.Audience, LogKey: pinned, MaxBodyBytes: v.MaxBodyBytes, ReplayCapacity: v.ReplayCapacity,
		HTTPClient: &http.Client{Transport: v}, Now: func() time.Time { return v.Now },
	})
	must.Succeed(t, err)
	return guard
}

// serve returns the code and status that a request gets, and what its handler saw.
func serve(guard *waybill.Guard, r *http.Request) (got vector, printed string) {
	w := httptest.NewRecorder()
	guard.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got.Code, got.Body = "public", string(body)
		if hop, ok := waybill.HopFrom(r.Context()); ok {
			got.Code, got.Verified = "ok", &verified{hop.Receipt.GetId(), hop.Subject, hop.Actor, hop.Chain}
			printed = fmt.Sprintf("%+v %+v %v", hop, r.Context(), r.Header)
		}
	})).ServeHTTP(w, r)
	var refusal waybill.Refusal
	if got.Status = w.Code; json.Unmarshal(w.Body.Bytes(), &refusal) == nil {
		got.Code, printed = refusal.Code, w.Body.String()
	}
	return got, printed
}

func TestVectors(t *testing.T) {
	all := loadVectors(t)
	for _, c := range all.Cases {
		t.Run(c.Name, func(t *testing.T) {
			v := *all
			v.down = c.KeysUnavailable
			guard := v.guard(t, "")
			for _, sent := range c.Requests {
				v.Now = all.Now.Add(time.Duration(sent.After) * time.Second)
				got, printed := serve(guard, sent.request())
				same(t, []any{got.Code, got.Status, got.Verified}, []any{sent.Code, sent.Status, sent.Verified})
				if got.Code == "ok" {
					same(t, got.Body, sent.Body)
				}
				same(t, strings.Contains(printed, tokenMark), false)
			}
		})
	}
}

func TestKeysAreFetchedSparinglyAndOutlastAnOutage(t *testing.T) {
	v := loadVectors(t)
	guard, good, jwks := v.guard(t, v.LogKey), v.Cases[0].Requests[0], v.JWKS
	step := func(later time.Duration, code string, fetches int) {
		t.Helper()
		v.Now = v.Now.Add(later)
		got, _ := serve(guard, good.request())
		same(t, []any{got.Code, v.fetches}, []any{code, fetches})
	}
	v.JWKS = []byte(`{"keys":[]}`)
	step(0, "invalid_token", 1)
	v.JWKS = jwks
	step(time.Second, "invalid_token", 1)
	step(5*time.Second, "ok", 2)
	step(10*time.Second, "replayed", 2)
	v.down = true
	step(5*time.Minute, "token_expired", 3)
	v.down, v.JWKS = false, []byte(`{"keys":[]}`)
	step(5*time.Second, "invalid_token", 4)
}

// Keys that rotate hourly are kept for as long as a chain lasts, which may be weeks.
func TestAJWKSMayHoldAMonthOfHourlyKeys(t *testing.T) {
	v := loadVectors(t)
	var jwks map[string][]json.RawMessage
	must.Succeed(t, json.Unmarshal(v.JWKS, &jwks))
	jwks["keys"] = slices.Repeat(jwks["keys"][:1], 30*24)
	v.JWKS = must.Get(json.Marshal(jwks))
	got, _ := serve(v.guard(t, ""), v.Cases[0].Requests[0].request())
	same(t, got.Code, "ok")
}

func TestTheLogsKeyIsFetchedOnlyOnce(t *testing.T) {
	v := loadVectors(t)
	guard, good := v.guard(t, ""), v.Cases[0].Requests[0]
	serve(guard, good.request())
	v.Now = v.Now.Add(6 * time.Minute)
	serve(guard, good.request())
	same(t, v.fetches, 3)
}

type slowBody struct {
	io.Reader
	wait func()
}

func (b slowBody) Read(p []byte) (int, error) {
	b.wait()
	return b.Reader.Read(p)
}

func TestASlowBodyCannotOutlastTheReplayMemory(t *testing.T) {
	v := loadVectors(t)
	guard, good, late := v.guard(t, ""), v.Cases[0].Requests[0], v.Now.Add(2*time.Minute)
	first, _ := serve(guard, good.request())
	replay := good.request()
	replay.Body = io.NopCloser(slowBody{replay.Body, func() { v.Now = late }})
	second, _ := serve(guard, replay)
	v.Now = late.Add(-2 * time.Minute)
	afterClockWentBack, _ := serve(guard, good.request())
	same(t, []string{first.Code, second.Code, afterClockWentBack.Code}, []string{"ok", "receipt_expired", "receipt_expired"})
}

func TestTheSDKLinksNeitherPlaneAndItsCoreNoFramework(t *testing.T) {
	for packages, unwanted := range map[string]string{"./...": `/(control|data)plane`, ".": `a2a-go|modelcontextprotocol|golang.org/grpc`} {
		linked, err := exec.Command("go", "list", "-deps", packages).Output()
		must.Succeed(t, err)
		same(t, regexp.MustCompile(unwanted).FindString(string(linked)), "")
	}
}

// BenchmarkGuardCheck times a check that passes, with both signatures verified each time.
func BenchmarkGuardCheck(b *testing.B) {
	v := loadVectors(b)
	guard, good := v.guard(b, ""), v.Cases[0].Requests[0]
	request := waybill.Request{
		Method: good.Method, Path: good.Target, Header: good.request().Header,
		ReadBody: func(int64) ([]byte, error) { return []byte(good.Body), nil },
	}
	b.ReportAllocs()
	for b.Loop() {
		if _, refusal := guard.Check(b.Context(), request); refusal != nil {
			b.Fatal(refusal)
		}
		guard.ForgetReceipts()
	}
}

// tokenMark begins every token that a gateway signs.
const tokenMark = "eyJhbGciOiJFUzI1NiIsImtpZCI6IndheWJpbGwt"

func same(t testing.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
