package waybill_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"

	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/test/must"
)

var errSent = errors.New("the request would have been sent")

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) { return nil, errSent }

func TestPlainHTTPIsForLoopbackOrBehindTLS(t *testing.T) {
	var urls struct {
		Private, Exposed []string
		WithPassword     string
	}
	must.Succeed(t, json.Unmarshal(must.Get(os.ReadFile("../testdata/gateway-urls.json")), &urls))
	client, jwt := &http.Client{Transport: noNetwork{}}, func(context.Context) (string, error) { return "jwt", nil }
	check := func(url string, behindTLS, refused bool) {
		actor := &waybill.Actor{GatewayURL: url, BehindTLS: behindTLS, JWT: jwt, HTTPClient: client}
		_, guardErr := waybill.NewGuard(waybill.GuardConfig{GatewayURL: url, BehindTLS: behindTLS, Audience: "http://agent.example.com"})
		_, sourceErr := waybill.TokenClient{GatewayURL: url, BehindTLS: behindTLS, HTTPClient: client}.Source(jwt, nil).Token(t.Context())
		_, actorErr := actor.Token(actor.Delegate(t.Context(), "subject"))
		for _, err := range []error{guardErr, sourceErr, actorErr} {
			if errors.Is(err, waybill.ErrNeedsTLS) != refused || !refused && err != nil && !errors.Is(err, errSent) {
				t.Errorf("%s, behind TLS %t: %v", url, behindTLS, err)
			}
		}
	}
	for _, url := range urls.Private {
		check(url, false, false)
	}
	for _, url := range urls.Exposed {
		check(url, false, true)
		check(url, true, false)
	}
	_, err := waybill.NewGuard(waybill.GuardConfig{GatewayURL: urls.WithPassword, Audience: "http://agent.example.com"})
	same(t, fmt.Sprint(err), "waybill: GatewayURL must be an http or https URL with no user name or password")
}
